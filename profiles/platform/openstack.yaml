# OpenStack. Nova takes 65,535 bytes after base64.
userDataLimit: 49149
floatingAddresses: true
