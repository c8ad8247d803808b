# shellcheck shell=sh
# usage: keys.sh COMMAND. The node's side of a rotation of keys. It prints nothing secret.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

KUBELET_CERT=/var/lib/kubelet/pki/kubelet-client-current.pem

field() {
  sed -n "s/.* $1: //p" "$file" | tr -d '"' | grep -m 1 . || echo -
}

case $1 in
  # Prints PATH CA CERTIFICATE for each client and for the kubelet, the last two in base64.
  clients)
    for name in admin super-admin controller-manager scheduler kubelet bootstrap-kubelet; do
      file=/etc/kubernetes/$name.conf
      [ ! -s "$file" ] || echo "$file $(field certificate-authority-data) $(field client-certificate-data)"
    done
    for file in "$KUBELET_CERT" "${KUBELET_CERT%/*}/kubelet-server-current.pem"; do
      [ ! -e "$file" ] || echo "$file - $(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file" | base64 -w0)"
    done
    ;;
  # Prints the header of each kind of service account token that a pod has been given.
  tokens) find /var/lib/kubelet/pods -path '*/kubernetes.io~projected/*' -type f -exec grep -hoE '^eyJ[A-Za-z0-9_-]*\.' {} + 2>/dev/null | sort -u ;;
  # A new kubelet asks for every token again. It would cut this connection, so it waits a second.
  refresh-tokens) systemd-run --quiet --collect --on-active=1 --timer-property=AccuracySec=100ms systemctl restart kubelet ;;
  # Deletes the copies of old keys that no component reads. With a second argument, the cluster CA has changed.
  scrub)
    rm -rf "$VAR/before-renewal.new" /run/ignition.json /run/cloud-init/instance-data-sensitive.json /run/cloud-init/combined-cloud-config.json
    [ ! -d /var/lib/cloud ] || find /var/lib/cloud -name cloud-config.txt -delete
    if [ $# = 2 ]; then
      rm -f /etc/kubernetes/pki/enrol.crt /etc/kubernetes/pki/enrol.key
      find "${KUBELET_CERT%/*}" -name 'kubelet-client-2*' ! -samefile "$(readlink -f "$KUBELET_CERT")" -delete
    fi
    # Without its cache, cloud-init might take the next boot for a first one. So each key is overwritten, at the same length.
    # A pointer's config must stay too, or its hook would fetch it again.
    begin='-----BEGIN [A-Z ]*PRIVATE KEY-----$'
    LC_ALL=C grep -rlZ -- "$begin" /var/lib/cloud /etc/cloud/cloud.cfg.d/zz-bootsmith.cfg 2>/dev/null | LC_ALL=C xargs -0r sed -i \
      -e "/$begin/,/-----END/{\\|^ *[A-Za-z0-9+/=]*\$|s|[^ ]|x|g;}" -e '/^ *secret: "\?[A-Za-z0-9+/]\{43\}="\?$/{:a;s/\(secret: "\?x*\)[A-Za-wyz0-9+/]/\1x/;ta;}' \
      -e ':b;s/^\( *\(STATUS\|SNAPSHOT\)_KEY="x*\)[0-9a-f]/\1x/;tb'
    sync
    ;;
esac
