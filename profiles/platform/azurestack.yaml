# Azure Stack Hub, assumed to have the limit and the addresses of Azure
userDataLimit: 65535
metadataAddresses: [169.254.169.254, 168.63.129.16]
