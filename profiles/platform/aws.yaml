# Amazon EC2
userDataLimit: 16384
# ec2:DescribeInstanceAttribute returns it, and read-only policies allow ec2:Describe*.
userDataVisible: true
bucketScheme: s3
metadataAddresses: [169.254.169.254, "fd00:ec2::254"]
machineName:
  url: http://169.254.169.254/latest/meta-data/local-hostname
  tokenURL: http://169.254.169.254/latest/api/token
  # That name takes the domain of the VPC's DHCP options, under which the controller manager finds no instance.
  providerID:
    - aws://
    - http://169.254.169.254/latest/meta-data/placement/availability-zone
    - http://169.254.169.254/latest/meta-data/instance-id
providerName:
  pattern: '^(ip(-[0-9]+){4}\.(ec2|[a-z0-9-]+\.compute)\.internal|i-[0-9a-f]{17}(\..+)?)$'
  addressPrefix: ip-
  fix: Use its private DNS name, as in ip-10-0-1-11.eu-west-1.compute.internal, whatever domain the VPC's DHCP options set.
