# Three control planes and an autoscaled pool. main.tf makes the machines.
# Nodes need no load balancer: the one in main.tf is for operators.
apiVersion: bootsmith/v1
name: demo
os: fcos
platform: gce
kubernetes:
  version: 1.36.4
# The control planes' configs hold the cluster's keys, so they go to a bucket. Give its name to main.tf as pointer_bucket.
userData:
  pointer: gs://my-project-demo-configs
  pointerFor: control-planes
nodes:
  - {name: demo-cp1, roles: [control-plane], address: 10.0.0.11}
  - {name: demo-cp2, roles: [control-plane], address: 10.0.0.12}
  - {name: demo-cp3, roles: [control-plane], address: 10.0.0.13}
pools:
  - name: general
