#!/bin/sh
# Annotates the Node with two digests of the files in the inventory: as they were written, and as they are.
# They leave out the lines that only a first boot uses. It also reports the facts about OS updates.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

digest=$(grep ^/ "$ETC/inventory" | while IFS= read -r file; do
  stat -c %a "$file" || continue
  case $file in
    "$ETC/node.env" | "$ETC/etcd.yaml") grep -Ev '^(VALID_|FOUND(ERS=|_UNTIL|ING_ID)|SNAPSHOT_)|initial-cluster-token' "$file" ;;
    *) cat "$file" ;;
  esac
done 2>/dev/null | sha256sum | cut -c -16)
[ -s "$VAR/files" ] || echo "$digest" | put "$VAR/files"
report="$(cat "$VAR/files") $digest"
# The boot ID shows which boot the facts are of. Their exit status says nothing.
os=$(cat /proc/sys/kernel/random/boot_id; sh -c "${OS_FACTS:-}" 2>/dev/null || true)
[ -n "$ADDRESS" ] || NODE_NAME=$(cat "$VAR/name")
if [ "$report $os" != "$(cat /run/bootsmith/reported 2>/dev/null)" ]; then
  kubectl --kubeconfig /etc/kubernetes/kubelet.conf --request-timeout 5s annotate --overwrite node "$NODE_NAME" "bootsmith/os=$os" "bootsmith/files=$report" >/dev/null
  echo "$report $os" >/run/bootsmith/reported
fi
