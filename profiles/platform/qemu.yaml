# QEMU and libvirt
floatingAddresses: true
