# shellcheck shell=sh
# usage: certify.sh FLAGS. Has the kubelet request a serving certificate, and puts things back unless it gets one.
# It is a pod's own command, as an API server runs nothing through a kubelet that it cannot verify.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

certificate=/var/lib/kubelet/pki/kubelet-server-current.pem
settings=$(cat "$VAR/kubelet.env")

restart_with() {
  echo "$1" >"$VAR/.kubelet.env"
  sync "$VAR/.kubelet.env"
  mv "$VAR/.kubelet.env" "$VAR/kubelet.env"
  systemctl restart kubelet
}

rm -f "$certificate"
restart_with "${settings%" $1"} $1"
for _ in $(seq 60); do
  [ ! -s "$certificate" ] || exit 0
  sleep 1
done
restart_with "$settings"
exit 1
