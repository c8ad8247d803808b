# The third etcd member is not a control plane, the names are not sorted, and there is no endpoint.
# A pool and a patch add to the user data.
apiVersion: bootsmith/v1
name: orchard
os: fcos
platform: gce
kubernetes: {version: 1.36.4}
userData: {inline: true}
nodes:
  - {name: orchard-x81p, roles: [control-plane, etcd, worker], address: 172.22.0.34}
  - {name: orchard-b5rw, roles: [control-plane, etcd, worker], address: 172.22.0.35}
  - {name: orchard-m0jf, roles: [etcd, worker], address: 172.22.0.36}
pools:
  - name: batch
patches:
  - {roles: [worker], kubelet: {maxPods: 64}}
