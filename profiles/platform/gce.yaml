# Google Compute Engine. A metadata value is text, so it cannot be gzipped.
userDataLimit: 262144
textOnly: true
# compute.instances.get returns all of an instance's metadata.
userDataVisible: true
bucketScheme: gs
metadataAddresses: [169.254.169.254, "fd20:ce::254"]
machineName:
  url: http://169.254.169.254/computeMetadata/v1/instance/name
  header: Metadata-Flavor:Google
providerName:
  pattern: '^[a-z]'
  fix: Start the name with the instance's, which begins with a letter.
forwardsAddresses: true
