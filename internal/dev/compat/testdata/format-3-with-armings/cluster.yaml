apiVersion: bootsmith/v1
name: frozen
os: fcos
platform: metal
kubernetes: {version: 1.36.4}
endpoint: {vip: 10.0.0.10}
groups:
  - {name: storage, disk: /dev/sda, labels: {tier: storage}, taints: [dedicated=storage:NoSchedule]}
nodes:
  - {name: cp1, roles: [control-plane], address: 10.0.0.11, mac: 52:54:00:00:00:11, disk: /dev/sda}
  - {name: w1, group: storage, address: 10.0.0.21, mac: 52:54:00:00:00:21}
  - {name: w2, address: 10.0.0.22, mac: 52:54:00:00:00:22}
pools: [{name: general}]
disks:
  - {device: /dev/sdb, path: /var/lib/longhorn, filesystem: xfs, groups: [storage]}
files:
  - {path: /etc/motd, content: "frozen\n", pools: [general]}
units:
  - {name: iscsid.service, nodes: [w1]}
patches:
  - {roles: [worker], kubelet: {maxPods: 200}}
