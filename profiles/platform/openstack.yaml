# OpenStack. Nova takes 65,535 bytes after base64.
userDataLimit: 49149
# Nova's default policy shows it only to the cloud's administrators.
userDataVisible: false
floatingAddresses: true
metadataAddresses: [169.254.169.254, "fe80::a9fe:a9fe"]
# This is the server's name, with the cloud's domain. A cloud with only config drives does not answer.
machineName:
  url: http://169.254.169.254/latest/meta-data/hostname
  firstLabel: true
  optional: true
configDrive: true
