# Nodes have the long names that EC2 gives them. etcd is stacked by default, and the API has a load balancer.
apiVersion: bootsmith/v1
name: billing
os: ubuntu
platform: aws
kubernetes: {version: 1.36.4}
endpoint: {host: kube.billing.example.net}
userData: {pointer: "https://configs.billing.example.net", pointerFor: control-planes}
nodes:
  - {name: ip-172-20-4-7.us-west-2.compute.internal, roles: [control-plane], address: 172.20.4.7}
  - {name: ip-172-20-36-90.us-west-2.compute.internal, roles: [control-plane], address: 172.20.36.90}
  - {name: ip-172-20-68-143.us-west-2.compute.internal, roles: [control-plane], address: 172.20.68.143}
  - {name: ip-172-20-5-201.us-west-2.compute.internal, address: 172.20.5.201}
