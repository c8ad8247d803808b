# Amazon EC2
userDataLimit: 16384
