#!/bin/sh
# usage: bundle.sh unpack|import. Takes what this node would download from the partition that its installer has written.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

PARTITION=/dev/disk/by-partlabel/bootsmith-bundle
BUNDLE=$VAR/bundle

# fetch looks here first.
unpack() {
  within 60 "the partition with the bundle" test -e "$PARTITION"
  mkdir -p "$BUNDLE"
  tar -xmf "$PARTITION" --no-same-owner -C "$BUNDLE"
}

# The kubelet's garbage collection spares a pinned image.
import() {
  tar -cf - -C "$BUNDLE/images" oci-layout index.json blobs |
    ctr -n k8s.io images import --local --label io.cri-containerd.pinned=pinned - >/dev/null
}

mkdir -p "$VAR"
if [ "$1" = unpack ]; then
  once bundle unpack
elif [ -e "$VAR/bundle.done" ]; then
  # The first boot starts containerd again after that.
  once bundle-images import
  rm -rf "$BUNDLE/images"
fi
