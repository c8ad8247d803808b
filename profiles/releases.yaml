# Where `lock --update` finds each component's releases, and what makes commands warn of a version.
# The keys are those under versions in cluster.yaml.
kubernetes:
  format: marker
  url: https://dl.k8s.io/release/stable-{series}.txt
  endOfLife:
    "1.31": "2025-11-11"
    "1.32": "2026-02-28"
    "1.33": "2026-06-28"
    "1.34": "2026-10-27"
    "1.35": "2027-02-28"
    "1.36": "2027-06-28"
    "1.37": "2027-10-28"
# Not etcd's own releases: only some of those get an image here.
etcd:
  format: image-tags
  url: https://registry.k8s.io/v2/etcd/tags/list
containerd:
  format: github
  url: https://api.github.com/repos/containerd/containerd/releases
  faults:
    - {fixedIn: 2.3.9, effect: lacks security fixes}
runc:
  format: github
  url: https://api.github.com/repos/opencontainers/runc/releases
  faults:
    - {fixedIn: 1.4.5, effect: crashes at random on Linux 6.17 to 7.1}
cniPlugins:
  format: github
  url: https://api.github.com/repos/containernetworking/plugins/releases
flannel:
  format: github
  url: https://api.github.com/repos/flannel-io/flannel/releases
calico:
  format: github
  url: https://api.github.com/repos/projectcalico/calico/releases
cilium:
  format: github
  url: https://api.github.com/repos/cilium/cilium/releases
metricsServer:
  format: github
  url: https://api.github.com/repos/kubernetes-sigs/metrics-server/releases
  tagPrefix: metrics-server-helm-chart-
helm:
  format: github
  url: https://api.github.com/repos/helm/helm/releases
  faults:
    - {fixedIn: 4.2.4, effect: can fail to install a chart in a namespace that has a ResourceQuota}
age:
  format: github
  url: https://api.github.com/repos/FiloSottile/age/releases
rclone:
  format: github
  url: https://api.github.com/repos/rclone/rclone/releases
kubeVIP:
  format: github
  url: https://api.github.com/repos/kube-vip/kube-vip/releases
fcos:
  format: coreos-stream
  url: https://builds.coreos.fedoraproject.org/streams/stable.json
  graphURL: https://builds.coreos.fedoraproject.org/updates/stable.json
flatcar:
  format: flatcar-version
  url: https://stable.release.flatcar-linux.net/{arch}-usr/current/version.txt
