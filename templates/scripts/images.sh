#!/bin/sh
# usage: images.sh resolve|untag. Each line of the list is IMAGE DIGEST SIZE MEDIA_TYPE, as cluster.lock pins it.
# `bootsmith apply` sends the next list ahead, for the new images that may reach this node before its turn.
set -f

pin_of() {
  cat /etc/bootsmith/images /etc/bootsmith/images.next 2>/dev/null | while read -r name pin; do
    [ "$name" != "$1" ] || { echo "$pin" && break; }
  done
}

# Answers one request of containerd's, which asks here before any mirror. Once it has a tag's digest, it takes no other content.
# For everything else, it goes on to the next host.
resolve() {
  read -r method path _
  # A socket that is closed with unread input loses its answer.
  while read -r header && [ ${#header} -gt 1 ]; do :; done
  # shellcheck disable=SC2046
  set -- $(pin_of "$(echo "$path" | sed -E 's|^/v2/(.*)/manifests/(.*)\?ns=(.*)|\3/\1:\2|; s/%3A/:/')")
  case $method:$# in
    HEAD:3) printf 'HTTP/1.0 200 OK\r\nDocker-Content-Digest: %s\r\nContent-Length: %s\r\nContent-Type: %s\r\n\r\n' "$@" ;;
    HEAD:*) printf 'HTTP/1.0 404 Not Found\r\n\r\n' ;;
    # If every host fails, containerd shows only the first one's answer.
    *) printf 'HTTP/1.0 400 no mirror or registry has served this digest\r\n\r\n' ;;
  esac
}

# The kubelet does not pull a tag that the node has. Running containers need no tag.
untag() {
  ctr -n k8s.io images ls | while read -r image _ digest _; do
    pin=$(pin_of "$image")
    [ -z "$pin" ] || [ "${pin%% *}" = "$digest" ] || ctr -n k8s.io images rm "$image" | sed "s/^/bootsmith: $digest is not the pinned /"
  done
}

"$1"
