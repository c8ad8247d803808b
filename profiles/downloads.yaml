# What nodes download, and the digests that need no `bootsmith lock`.
# Digests of programs are those that Kubespray records; the two manifests were
# hashed at their tags. Never drop a pin: a cluster.yaml may rely on it.
kubeadm:
  url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubeadm
  checksumURL: "{url}.sha256"
  pins:
    1.36.4:
      amd64: sha256:10d054585907f2c8bb823c84f6a66b3bd2a474c3d795475f04e9a44f78650fe6
      arm64: sha256:6a849c07d3e1c708f5c40f1ac8be03a56124204dfc7e1931e4113634019c0dad
    1.35.8:
      amd64: sha256:1bbc64a2be5b300880ae9330c6bba592ec2a2b8ecb79c527b0c7cc0f44070e5e
      arm64: sha256:8956730f3ae46ebdb95e95845542f71d844f74affd69c14634a58d1fe3510d86
    1.34.11:
      amd64: sha256:bd3cbe40aff6c7b3b939243ebd80dbd7da207c0e594cfdd434295bf553ea7351
      arm64: sha256:1365b20b698151f432eb8f5a8ca53f0200e85af32392d31f40ffa901a73b694c
kubelet:
  url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet
  checksumURL: "{url}.sha256"
  pins:
    1.36.4:
      amd64: sha256:cf2562db46c48ab84cc3791540778ee7fb1a0a008529adbb434723dd02ed8b4b
      arm64: sha256:fd53ea3fcbd077844f50a3c67e9b52f62972a563674956bab0c0f4fb7ea37d50
    1.35.8:
      amd64: sha256:6971b9f95e54dbed67a2271abe6e78f8cc2894494649f3cf39e4b25a82dca923
      arm64: sha256:7744f84c49df6dff7d0a0471f9acef31568c02459659de83aa279cf3a04b1714
    1.34.11:
      amd64: sha256:4777a226b2ba3c1d656254bcf3f7ad471bf210042f361094216e51ab4fa9b4b6
      arm64: sha256:f12879879481e9af46317c2c82a6dba7d59df78ed095e44e0399643df1c4c8ba
kubectl:
  url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubectl
  checksumURL: "{url}.sha256"
  pins:
    1.36.4:
      amd64: sha256:8b8f088da2dab964f853b38464033b1be15ede2839eca751482357c45abdd05a
      arm64: sha256:0ecf44450ee6063bf19dd166a103ee6df4a9034455c2abce626e6eea657d73fb
    1.35.8:
      amd64: sha256:874d5e72dbb819f43cff16bcd1e4f8bac5b7f2361fe1e55049b0a6c676fb0cbf
      arm64: sha256:cc749967b62f4422260bc9c0aa7a7c55f45175ae38cb8d95767b5d2b7e04c1fd
    1.34.11:
      amd64: sha256:8efbb9435132a190920eb65a47a8c1ecf755ad85ab57a600c9bedbab460bb7a8
      arm64: sha256:5b045a4712674c88a56fd98eef4285689738b7fbe8735e1b9ee3509521af5cb4
cni-plugins:
  url: https://github.com/containernetworking/plugins/releases/download/v{version}/cni-plugins-linux-{arch}-v{version}.tgz
  checksumURL: "{url}.sha256"
  defaultVersion: 1.9.1
  pins:
    1.9.1:
      amd64: sha256:b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303
      arm64: sha256:56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec
# The static build, as the other needs a newer glibc than Rocky 9 has.
containerd:
  url: https://github.com/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz
  checksumURL: "{url}.sha256sum"
  defaultVersion: 2.3.4
  pins:
    2.3.4:
      amd64: sha256:1d0eccd52471ab75e8d4645b538f73dc635f905cd2be776366eb1036a0089595
      arm64: sha256:ad21f456a69bca9c183a8bde892a7576d5d09ae88b3e376a47bde4a886037ab3
runc:
  url: https://github.com/opencontainers/runc/releases/download/v{version}/runc.{arch}
  checksumURL: "https://github.com/opencontainers/runc/releases/download/v{version}/runc.sha256sum"
  defaultVersion: 1.4.3
  pins:
    1.4.3:
      amd64: sha256:f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60
      arm64: sha256:633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4
flannel:
  url: https://raw.githubusercontent.com/flannel-io/flannel/v{version}/Documentation/kube-flannel.yml
  defaultVersion: 0.28.9
  pins:
    0.28.9:
      any: sha256:e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0
calico:
  url: https://raw.githubusercontent.com/projectcalico/calico/v{version}/manifests/calico.yaml
  defaultVersion: 3.32.1
  pins:
    3.32.1:
      any: sha256:a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744
# These three have no built-in digests, so a cluster with charts needs `bootsmith lock`.
cilium:
  url: https://helm.cilium.io/cilium-{version}.tgz
  defaultVersion: 1.20.5
metrics-server:
  url: https://github.com/kubernetes-sigs/metrics-server/releases/download/metrics-server-helm-chart-{version}/metrics-server-{version}.tgz
  defaultVersion: 3.13.0
helm:
  url: https://get.helm.sh/helm-v{version}-linux-{arch}.tar.gz
  checksumURL: "{url}.sha256sum"
  defaultVersion: 4.2.4
  formerDefaults: [4.2.0]
# Nor have these two, which only a cluster with backup.to needs.
age:
  url: https://github.com/FiloSottile/age/releases/download/v{version}/age-v{version}-linux-{arch}.tar.gz
  defaultVersion: 1.3.1
rclone:
  url: https://github.com/rclone/rclone/releases/download/v{version}/rclone-v{version}-linux-{arch}.zip
  checksumURL: https://github.com/rclone/rclone/releases/download/v{version}/SHA256SUMS
  defaultVersion: 1.73.3
# What machines network-boot. Only serve, bundle and the exports need these.
fcos-live-kernel:
  url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/{version}/{machine}/fedora-coreos-{version}-live-kernel.{machine}
  defaultVersion: 44.20260707.3.1
  pins:
    44.20260707.3.1:
      amd64: sha256:b0389e187ed951727560f517d589f3daa2736dc34dc9aa245b986d72b6f6c3ee
      arm64: sha256:018d71ab8699adce28ff0ce32ea0e1ede76aabe2b2bf51209449b9bb2ce6b525
fcos-live-initramfs:
  url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/{version}/{machine}/fedora-coreos-{version}-live-initramfs.{machine}.img
  pins:
    44.20260707.3.1:
      amd64: sha256:360c3b6b4cc8a58807fca8ac6947c8ec578e482af52d2311ae99ef02fe9d8dc5
      arm64: sha256:d818157fc6beab93c057311c52bab5d166a1ef278f667d6c598a428c6948c5f5
fcos-live-rootfs:
  url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/{version}/{machine}/fedora-coreos-{version}-live-rootfs.{machine}.img
  pins:
    44.20260707.3.1:
      amd64: sha256:b500e557397bc76c87b83e17cb0f149a1386ca4e1fd79e61c6e10fe8361c5b44
      arm64: sha256:84328a38572832363d9fb6a85e122fa93967addbb42ee8a6e20b412db0d42e27
fcos-live-iso:
  url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/{version}/{machine}/fedora-coreos-{version}-live-iso.{machine}.iso
  pins:
    44.20260707.3.1:
      amd64: sha256:8ffd0d0fc218eae95c578ec12839fe598d60f96de85fab63d424ad021ed1a62f
      arm64: sha256:1fce8a43bddccd7f156966bf9bdb7dd0c487c56acfc593e7c22d8d1eb382d80d
flatcar-pxe-kernel:
  url: https://stable.release.flatcar-linux.net/{arch}-usr/{version}/flatcar_production_pxe.vmlinuz
  defaultVersion: 4593.2.5
flatcar-pxe-initramfs:
  url: https://stable.release.flatcar-linux.net/{arch}-usr/{version}/flatcar_production_pxe_image.cpio.gz
flatcar-image:
  url: https://stable.release.flatcar-linux.net/{arch}-usr/{version}/flatcar_production_image.bin.bz2
# Not a download: bundle builds it, and only a mirror has it.
sysext:
  url: https://bootsmith.internal/sysext/kubernetes-{version}-{arch}.raw
