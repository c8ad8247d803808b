#!/bin/sh
# usage: bundle.sh unpack|import. Takes what this node would download from the partition that its installer has written.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

PARTITION=/dev/disk/by-partlabel/bootsmith-bundle
BUNDLE=$VAR/bundle

case $1 in
  unpack)
    within 60 "the partition with the bundle" test -e "$PARTITION"
    # fetch looks here first.
    mkdir -p "$BUNDLE"
    tar -xmf "$PARTITION" --no-same-owner -C "$BUNDLE" || fail "cannot unpack the bundle; see the console"
    ;;
  import)
    # A power cut may come between the last line and the step's record.
    [ -e "$BUNDLE/images/index.json" ] || exit 0
    tar -cf - -C "$BUNDLE/images" oci-layout index.json blobs | ctr -n k8s.io images import --local - >/dev/null ||
      fail "cannot import the bundle's images; see the console"
    # The kubelet's garbage collection spares a pinned image. containerd 1.7 cannot set a label as it imports.
    images=$(ctr -n k8s.io images ls -q)
    for image in $images; do
      ctr -n k8s.io images label "$image" io.cri-containerd.pinned=pinned >/dev/null
    done
    sync
    rm "$BUNDLE/images/index.json"
    sync
    rm -r "$BUNDLE/images"
    ;;
esac
