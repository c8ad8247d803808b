# shellcheck shell=sh
# usage: firewall.sh save | restore, in the folder of a switch.
# A unit that adds firewall rules seldom removes them when it stops. So the way back removes those that are new.

# Kubernetes, the CNIs and metadata.sh look after their own.
rules() {
  "$1-save" 2>/dev/null | grep -Ev '^#|KUBE-|CNI-|FLANNEL|cali[:-]|CILIUM|^-A BOOTSMITH-PODS' | sed 's/ \[[0-9:]*\]$//'
}

nft_tables() {
  nft list tables 2>/dev/null | grep -Ev '^table ip6? (filter|nat|mangle|raw|security|kube-proxy|calico.*|flannel.*)$'
}

if [ "$1" = save ]; then
  { rules iptables >firewall.iptables; rules ip6tables >firewall.ip6tables; nft_tables >firewall.nft; } || true
  exit
fi

for tool in iptables ip6tables; do
  rules "$tool" | while IFS= read -r line; do
    case $line in
      '*'* | COMMIT) printf '%s\n' "$line" ;;
      -A*) grep -qxF -- "$line" "firewall.$tool" || printf '%s\n' "-D${line#-A}" ;;
      :*' DROP') grep -qxF -- "$line" "firewall.$tool" || printf '%s\n' "${line% *} ACCEPT [0:0]" ;;
    esac
  done | "$tool-restore" --noflush 2>/dev/null
done
nft_tables | grep -vxFf firewall.nft | while read -r _ family name; do nft delete table "$family" "$name"; done
