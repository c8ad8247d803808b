#!/bin/sh
# Tells the admission policies what they cannot look up: which Nodes are Ready, and what addresses they have.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh
set +e

# urlquery keeps what a kubelet has written to one word. The first 308 characters of a request hold its subject.
PENDING='{{if and (not .status.conditions) (eq .spec.signerName "kubernetes.io/kubelet-serving" "kubernetes.io/kube-apiserver-client-kubelet")}}
  {{- .spec.signerName}} {{urlquery .metadata.name}} {{urlquery .spec.username}} {{printf "%.308s" .spec.request}}
  {{- range .spec.groups}} {{urlquery .}}{{end}}{{println}}{{end}}'
NODE='{{range .status.conditions}}{{if and (eq .type "Ready") (eq .status "True")}}ready{{end}}{{end}}= {{.metadata.name}}
  {{- range .status.addresses}} {{urlquery .address}}{{end}} {{println}}'

# list KIND TEMPLATE
list() {
  lines=$(api -n bootsmith get "$1" -o "go-template={{range .items}}$2{{end}}") && echo "$lines" | sed 's/%3A/:/g'
}

# decide TYPE REASON MESSAGE prints why the decision on the request was refused.
decide() {
  printf '{"apiVersion":"certificates.k8s.io/v1","kind":"CertificateSigningRequest","metadata":{"name":"%s"},
    "status":{"conditions":[{"type":"%s","status":"True","reason":"%s","message":"%s"}]}}' "$request" "$@" |
    { api replace -f - --raw "/apis/certificates.k8s.io/v1/certificatesigningrequests/$request/approval" >/dev/null; } 2>&1
}

# The policy lets the approval through only if the certificate would be valid for nothing that is another's.
approve_serving() {
  claims=
  for address in $(echo "$nodes" | grep -F "= $name " | cut -d' ' -f3-); do
    owner=$(echo "$nodes" | grep '^ready' | grep -vF "= $name " | grep -iF -m1 " $address " | cut -d' ' -f2)
    claims="$claims $address${owner:+=$owner}"
  done
  refusal=$(decide Approved BootsmithNodeAddresses "${claims# }")
  case $refusal in *"denied request: "*) api annotate --overwrite csr "$request" "bootsmith/refused=${refusal#*denied request: }" ;; esac
}

# Kubernetes approves the request once it has the annotation, and the policy checks that it is for that name.
check_enrolment() {
  # A pool's name is only in its request, where the byte after it reads as 0.
  [ "$name" != "$user" ] ||
    name=$(echo "$subject" | base64 -d | sed 1d | base64 -d | tr -c 'a-z0-9.:-' '\n' | sed -n 's/.*system:node:\(.*\)0$/\1/p' | head -n 1)
  for group in $groups; do
    case " $revoked " in *" $group "*) decide Denied BootsmithRevoked "this config was revoked"; return ;; esac
  done
  case $nodes in
    *"ready= $name "*) decide Denied BootsmithNodeIsReady "the Node $name is Ready, so no other machine gets its certificate" ;;
    *) api annotate --overwrite csr "$request" "bootsmith/free-name=$name" ;;
  esac
}

# In this order, a request that has waited while its config was revoked and its Node deleted is still refused.
settle_requests() {
  requests=$(list csr "$PENDING") && [ -n "$requests" ] && nodes=$(list nodes "$NODE") &&
    revoked=$(list configmaps '{{.data.group}} ') || return
  echo "$requests" | while read -r signer request user subject groups; do
    name=${user#system:node:}
    case $request in -* | *[%+]*) continue ;; esac
    case "$request $signer $groups " in
      csr-*" kubernetes.io/kubelet-serving "*) approve_serving ;;
      *-client-kubelet*" bootsmith:enrol "*) check_enrolment ;;
    esac </dev/null
  done
}

# With this binding, no worker joins without this script. So it waits until the node can no longer switch back.
bind_policy() {
  ! systemctl is-active --quiet bootsmith-apply.service &&
    echo '{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingAdmissionPolicyBinding","metadata":{"name":"bootsmith-ready-nodes"},
      "spec":{"policyName":"bootsmith-ready-nodes","validationActions":["Deny"]}}' | api apply --server-side -f -
}

bound=
while sleep 2; do
  api get validatingadmissionpolicy,validatingadmissionpolicybinding bootsmith-reservations || continue
  [ -n "$bound" ] || ! bind_policy || bound=1
  # Each watch starts with the requests that are still pending, whose address may be free by now.
  api get csr --watch --request-timeout 30s -o "go-template=$PENDING" | while read -r _; do
    timeout 0.1 cat # one round settles all that have come
    settle_requests
  done
done >/dev/null 2>&1
