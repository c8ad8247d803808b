# Only the objects, names and images that bootsmith patches in Calico's manifest.
apiVersion: v1
kind: ConfigMap
metadata: {name: calico-config, namespace: kube-system}
data: {calico_backend: bird}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {app: node}}
  template:
    metadata: {labels: {app: node}}
    spec:
      initContainers: [{name: install, image: "quay.io/calico/cni:v0"}]
      containers:
        - name: calico-node
          image: quay.io/calico/node:v0
          env: [{name: DATASTORE_TYPE, value: kubernetes}, {name: CALICO_IPV4POOL_IPIP, value: Always}]
          readinessProbe: {exec: {command: [probe, -bird-ready]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: calico-kube-controllers, namespace: kube-system}
spec:
  selector: {matchLabels: {app: controllers}}
  template:
    metadata: {labels: {app: controllers}}
    spec:
      containers: [{name: controllers, image: "quay.io/calico/kube-controllers:v0"}]
