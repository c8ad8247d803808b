# shellcheck shell=sh
# usage: system.sh reboot | fetch URL | fcos VERSION | flatcar VERSION. The last two stage that OS version for the next boot.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
load "$ETC/proxy.env"

case $1 in
  reboot) systemd-run -q --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot ;;
  fetch) curl -gfsSL --connect-timeout 20 --max-time 60 --max-filesize 1000000 "$2" ;;
  fcos)
    # rpm-ostree refuses to stage a version twice.
    rpm-ostree cleanup --pending >/dev/null
    rpm-ostree rebase --bypass-driver "ostree-image-signed:docker://quay.io/fedora/fedora-coreos:$2" >/dev/null
    ;;
  flatcar)
    # flatcar-update refuses while an update is staged. Only a running update-engine can forget that one.
    systemctl unmask -q update-engine
    systemctl start update-engine
    if ! update_engine_client -reset_status 2>/dev/null; then
      echo "update-engine is busy with an update of its own, which takes a few minutes" >&2
      exit 1
    fi
    # It rewrites update.conf, which already turns later updates off.
    cp -p /etc/flatcar/update.conf "$VAR/update.conf"
    trap 'cp -p "$VAR/update.conf" /etc/flatcar/update.conf; rm "$VAR/update.conf"' EXIT
    flatcar-update --to-version "$2" --disable-afterwards >/dev/null
    ;;
esac
