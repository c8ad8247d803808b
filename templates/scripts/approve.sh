#!/bin/sh
# Approves each kubelet's request for a serving certificate, as Kubernetes does not. It decides nothing: admission
# policies let an approval through only if the certificate would be valid for nothing that is another's.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh
set +e

is_guarded() {
  api get validatingadmissionpolicy,validatingadmissionpolicybinding bootsmith-serving-reserved bootsmith-serving-nodes >/dev/null &&
    api -n bootsmith get configmap reserved-names -o 'jsonpath={.data.api}' | grep -q .
}

# approve REQUEST NODE
approve() {
  addresses=$(api get node -o 'jsonpath={.status.addresses[*].address}' -- "$2" | tr -cd '[:alnum:] .:_-')
  refusal=$(printf '{"apiVersion":"certificates.k8s.io/v1","kind":"CertificateSigningRequest","metadata":{"name":"%s"},
    "status":{"conditions":[{"type":"Approved","status":"True","reason":"BootsmithNodeAddresses","message":"%s"}]}}' "$1" "$addresses" |
    api replace -f - --raw "/apis/certificates.k8s.io/v1/certificatesigningrequests/$1/approval" 2>&1 >/dev/null) && return
  case $refusal in *"denied request: "*) api annotate --overwrite csr "$1" "bootsmith/refused=${refusal#*denied request: }" >/dev/null ;; esac
}

# Each watch starts with the requests that are still pending, whose address may be free by now.
while sleep 2; do
  ! is_guarded || api get csr --watch --request-timeout 30s --field-selector spec.signerName=kubernetes.io/kubelet-serving \
    -o 'go-template={{if not .status.conditions}}{{println .metadata.name .spec.username}}{{end}}' |
    while read -r request user; do
      case $request in csr-*[!a-z0-9]*) ;; csr-*) approve "$request" "${user#system:node:}" </dev/null ;; esac
    done
done 2>/dev/null
