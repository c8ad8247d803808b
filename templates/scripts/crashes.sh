#!/bin/sh
# Prints each component that keeps crashing, with its own error, and a kubelet that cannot get a certificate.
# It needs no API server.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
set +e

# report NAME reads the end of a log. It prints the line that tells why the process exited, if there is one.
report() {
  # Until kubeadm has written its config, the kubelet is expected to fail.
  sed -nE '/config.yaml: no such/d; $s/^E[0-9]{4} /&/p
    /^(Error|panic|containerd): |^F[0-9]{4} |"command failed"|"level":"(fatal|panic)"|^flag provided|^invalid value|verify flags/p' |
    tail -n 1 | redact | sed "s/^/$1 keeps crashing: /"
}

# A rotation of the CA deletes the enrolment certificate. With no openssl, nothing counts as expired.
expired() {
  openssl x509 -checkend 0 -in "$1" 2>&1 | grep -qE 'will expire|No such'
}

# Such a kubelet may go on running, and only its own log would tell.
if [ -e "$ETC/enrol.conf" ] && [ -e "$KUBELET_CERT" ] && expired "$KUBELET_CERT"; then
  if expired "$PKI/enrol.crt" ||
    kubectl --kubeconfig "$ETC/enrol.conf" --request-timeout 5s -n bootsmith get configmap "$REVOCATION" >/dev/null; then
    echo "the kubelet's certificate expired, and this config is expired or revoked; replace this machine${ADDRESS:+ with bootsmith replace $NODE_NAME}"
  fi
fi
for name in containerd kubelet; do
  [ "$(systemctl show -P SubState $name)" != auto-restart ] || journalctl -qu $name -n 300 -o cat | report $name
done
for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
  [ ! -e "$MANIFESTS/$name.yaml" ] || is_running $name ||
    find /var/log/pods -path "*/kube-system_*/$name/*.log" -printf '%T@ %p\n' | sort -n | sed -n '$s/.* //p' |
    xargs -r tail -n 300 | cut -d' ' -f4- | report $name
done
