#!/bin/sh
# shellcheck disable=SC2030,SC2031
# usage: charts.sh PART, to install or upgrade the Helm releases of one part, cni or charts, in their order.
# For one release, charts.sh install|upgrade|preview NAME [HELM_FLAG...]. upgrade runs Helm even if nothing is new.
# Control planes may run it at the same time: Helm's record of a pending revision keeps them apart.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=quorum.sh disable=SC1091
. /etc/bootsmith/quorum.sh

CACHE=$VAR/charts
export KUBECONFIG=/etc/kubernetes/super-admin.conf HELM_REGISTRY_CONFIG="$ETC/charts/registries.json"
umask 077
mkdir -p "$CACHE"
exec 9>"$CACHE/lock"
flock 9

# Sets what the labels of the release's latest revision say. Later revisions inherit labels, so marked tells bootsmith's own.
read_release() {
  history=$(api -n "$namespace" get secrets -l "owner=helm,name=$name" --no-headers \
    -o "custom-columns=$(printf 'C:.metadata.labels.%s,' version status bootsmith/revision bootsmith/node bootsmith/digest | sed 's/,$//')")
  read -r revision state marked by installed <<EOF
$(echo "$history" | sort -n | tail -n 1)
EOF
}

# Forgets a revision of bootsmith's that was interrupted, or a first one that failed, so that its hooks run again.
settle_release() {
  waited=0
  while :; do
    read_release
    [ "${revision:-none}" = "$marked" ] || return 0
    case $revision:$state in
      1:failed) ;;
      *:pending-*)
        # No run of Helm lasts longer than this.
        if [ "$by" != "$NODE_NAME" ] && [ $((waited += 2)) -lt 610 ]; then
          say "waiting for $by to install the chart $name"
          sleep 2
          continue
        fi
        ;;
      *) return 0 ;;
    esac
    api -n "$namespace" delete secret --field-selector "metadata.name=sh.helm.release.v1.$name.v$revision" -l "status=$state,bootsmith/node=$by" >/dev/null
  done
}

# helm_failed WHAT: Helm's error can quote any value, in any form, so it stays out of the console and the journal.
helm_failed() {
  cause=$(printf '%s\n' "$output" | sed -n '/^Error/,$p' | head -n 4 | tr '\n' ' ' | redact)
  # A command has started this script, and only the command reads its output.
  [ -n "${RUNTIME_DIRECTORY:-}" ] || fail "$1: $cause"
  show private "$1: $cause"
  fail "$1"
}

download_chart() {
  # shellcheck disable=SC2086
  fetch "$CACHE/helm.tgz" $HELM
  tar -xzf "$CACHE/helm.tgz" --no-same-owner --strip-components=1 -C "$CACHE"
  case $url in
    oci*)
      [ ! -e "$VAR/bundle/$sha256" ] || { fetch "$archive" "$sha256" "$url" && return; }
      rm -rf "$CACHE/pull"
      mkdir "$CACHE/pull"
      reference=${url#*://}
      output=$("$CACHE/helm" pull "oci://${reference%:*}" --version "${reference##*:}" -d "$CACHE/pull" \
        "--plain-http=$([ "${url%%:*}" = oci ] && echo false || echo true)" 2>&1) || helm_failed "cannot pull $url"
      find "$CACHE/pull" -type f -exec mv {} "$archive" \;
      [ "$(sha256sum <"$archive")" = "$sha256  -" ] || fail "refused $url: its SHA-256 is not $sha256"
      ;;
    *)
      [ -z "$mirrored" ] || (RUNTIME_DIRECTORY='' && fetch "$archive" "$sha256" "$mirrored") || true
      fetch "$archive" "$sha256" "$url" "${url%%\?*}${mirrored:+ (nor $mirrored)}"
      ;;
  esac
}

# Without --reset-values, Helm keeps the old values when there are no new ones.
upgrade() {
  timeout 600 "$CACHE/helm" upgrade --install "$name" "$archive" -n "$namespace" --create-namespace --server-side=true --force-conflicts \
    --reset-values -f "$dir/values.json" --set-file "$(paste -sd, "$dir/set-files")" "$@"
}

preview_chart() {
  download_chart
  { output=$(upgrade --dry-run=server -o json 2>&1 >&4) || helm_failed "its dry run fails"; } 4>&1
}

install_chart() {
  wanted=$({ echo "$sha256" && find "$dir" -type f | LC_ALL=C sort | xargs sha256sum; } | sha256sum | cut -c -32)
  while :; do
    settle_release
    [ -z "$revision" ] || [ "$install_only" = false ] || return 0
    [ "$state:$installed" != "deployed:$wanted" ] || [ "$verb" = upgrade ] || return 0
    download_chart
    say "installing the chart $name"
    before=$revision
    labels=bootsmith/revision=$((${revision:-0} + 1)),bootsmith/node=$NODE_NAME,bootsmith/digest=$wanted
    output=$(upgrade --labels "$labels" "$@" 2>&1) && return
    # Another control plane may have begun first.
    read_release
    [ "$revision" = "$before" ] || [ "$by" = "$NODE_NAME" ] || continue
    trap '[ -z "${RUNTIME_DIRECTORY:-}" ] || sleep 15' EXIT
    helm_failed "cannot install the chart $name"
  done
}

verb=$1 chosen=${2:-}
shift $(($# > 1 ? 2 : 1))
while read -r part name namespace install_only sha256 url mirrored <&3; do
  dir=$ETC/charts/$name archive=$CACHE/$name.tgz
  case $verb:$chosen in
    "preview:$name") preview_chart ;;
    "$part:" | *":$name") install_chart "$@" ;;
  esac
done 3<"$ETC/charts/list"
