#!/bin/sh
# CoreDNS 1.8 knows none of the options that kubeadm gives its cache.
sed '/cache 30 {/,/}/c cache 30' /etc/coredns/Corefile >/dev/shm/Corefile
exec /usr/bin/coredns -conf /dev/shm/Corefile
