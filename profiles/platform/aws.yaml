# Amazon EC2
userDataLimit: 16384
metadataAddresses: [169.254.169.254, "fd00:ec2::254"]
machineName:
  url: http://169.254.169.254/latest/meta-data/local-hostname
  tokenURL: http://169.254.169.254/latest/api/token
providerName:
  pattern: '^(ip(-[0-9]+){4}\..+|i-[0-9a-f]{17}(\..+)?)$'
  addressPrefix: ip-
  fix: Use its private DNS name, as in ip-10-0-1-11.eu-west-1.compute.internal.
