# shellcheck shell=sh
# usage: cluster.sh COMMAND, on a control plane. Reads a tar archive, in which etc/ stands for /etc/bootsmith as cluster.yaml
# has it. So a command can say what would change before the node has any of those files.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
enter_scratch
load etc/node.env
load etc/download.env

quietly() {
  "$@" 2>errors || { grep -v '^[IW][0-9]' errors | head -n 2 >&2 && exit 1; }
}

# fetch FILE gives FILE the content of URL, whose digest is SHA256.
fetch() {
  [ "$(sha256sum 2>/dev/null <"$1")" != "$SHA256  -" ] || return 0
  mkdir -p "${1%/*}"
  cp "$VAR/bundle/$SHA256" part 2>/dev/null || (load etc/proxy.env && curl -gfsSL --retry 3 --connect-timeout 20 -m 300 -o part "$URL")
  [ "$(sha256sum <part)" = "$SHA256  -" ] || { echo "refused the download: its SHA-256 is not $SHA256" >&2 && exit 1; }
  mv part "$1"
}

command=$1
shift
case $command in
  # These change nothing in the cluster.
  download) fetch "$VAR/addons/$SHA256" && cat "$VAR/addons/$SHA256" ;;
  kustomize) quietly kubectl kustomize . ;;
  phase)
    # A dry run reads the cluster through this file.
    ln -s /etc/kubernetes/super-admin.conf admin.conf
    quietly env "KUBEADM_INIT_DRYRUN_DIR=$scratch" kubeadm init phase "$@" --config kubeadm.yaml
    ;;

  version) load "$ETC/node.env" && sh "$ETC/control-plane.sh" follow >/dev/null ;;
  cluster-info) quietly kubeadm init phase bootstrap-token --skip-token-print --config "$VAR/kubeadm.yaml" ;;
  charts)
    load etc/proxy.env
    # shellcheck disable=SC2016
    unshare -m sh -ec 'mount --bind etc "$0"; exec sh "$0/charts.sh" "$@"' "$ETC" "$@"
    ;;
  # A cluster whose last chart is being removed no longer has charts.sh.
  helm)
    fetch "$VAR/charts/helm.tgz"
    tar -xzf "$VAR/charts/helm.tgz" --no-same-owner --strip-components=1
    ./helm --kubeconfig /etc/kubernetes/super-admin.conf "$@"
    ;;
esac
