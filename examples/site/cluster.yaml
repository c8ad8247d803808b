# Ubuntu on OpenStack in a company network: a load balancer, mirrors, a proxy and patches.
apiVersion: bootsmith/v1
name: corp
os: ubuntu
platform: openstack
kubernetes:
  version: 1.35.8
endpoint:
  host: k8s.corp.example.com
network:
  cni: calico
nodes:
  - {name: cp1, roles: [control-plane], address: 192.168.10.11}
  - {name: cp2, roles: [control-plane], address: 192.168.10.12}
  - {name: cp3, roles: [control-plane], address: 192.168.10.13}
  - {name: w1}
  - {name: w2}

mirrors:
  files: https://files.corp.example.com/kubernetes
  registries:
    registry.k8s.io: https://harbor.corp.example.com/k8s
    quay.io: https://harbor.corp.example.com/quay
proxy:
  https: http://proxy.corp.example.com:3128
  noProxy: [.corp.example.com]
ntp: [ntp1.corp.example.com, ntp2.corp.example.com]

files:
  - path: /etc/kubernetes/audit/policy.yaml
    file: audit-policy.yaml
    roles: [control-plane]

patches:
  - kubeProxy: {mode: nftables}
  - roles: [control-plane]
    kubeadm:
      cluster:
        apiServer:
          extraArgs:
            - {name: audit-policy-file, value: /etc/kubernetes/audit/policy.yaml}
            - {name: audit-log-path, value: "-"}
          extraVolumes:
            - {name: audit, hostPath: /etc/kubernetes/audit, mountPath: /etc/kubernetes/audit, readOnly: true}
  - roles: [worker]
    kubelet:
      maxPods: 200
      systemReserved: {cpu: 500m, memory: 1Gi}
    cloudInit:
      packages: [nfs-common]
