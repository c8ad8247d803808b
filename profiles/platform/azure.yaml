# Microsoft Azure, as customData
userDataLimit: 65535
# Only provisioning gets customData. Azure's other field, userData, can be read back.
userDataVisible: false
# The second is the guest agent's server, and also DNS.
metadataAddresses: [169.254.169.254, 168.63.129.16]
# In a scale set, the controller manager knows a machine by this and not by the VM's name.
machineName:
  url: http://169.254.169.254/metadata/instance/compute/osProfile/computerName?api-version=2021-02-01&format=text
  header: Metadata:true
