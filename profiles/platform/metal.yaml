# Physical machines, and any hypervisor that boots them the same way
floatingAddresses: true
networkBoots: true
