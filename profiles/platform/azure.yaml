# Microsoft Azure, as customData
userDataLimit: 65535
