# Azure Stack Hub, assumed to have the limit of Azure
userDataLimit: 65535
