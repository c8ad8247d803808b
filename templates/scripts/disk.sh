#!/bin/sh
# Installs the running live system on DISK, with the node's config, unless the
# disk holds this cluster already.
#
# The disk's GUID says so: CLUSTER_ID, then NODE_ID, then the config's
# generation. It is set last, and both systems leave a GUID that is not their
# image's own as it is.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
mkdir -p "$VAR"
CONFIG=$ETC/node.ign

server() {
  curl -gfsS --noproxy '*' --cacert "$ETC/server.pem" --connect-timeout 20 -m 120 "$@"
}

# Without a boot server, there is nobody to tell.
report() {
  say "$1: $DISK"
  [ -z "$REPORT_URL" ] || server --retry 5 --retry-all-errors -X POST "$REPORT_URL/$1"
}

# A network-first boot order would otherwise lead back here. Only UEFI lets a system choose.
boot_from_disk() {
  if [ -d /sys/firmware/efi ] && have efibootmgr; then
    loader=BOOTX64.EFI
    [ "$(uname -m)" != aarch64 ] || loader=BOOTAA64.EFI
    efibootmgr | grep -q ' bootsmith' ||
      efibootmgr -q --create-only --disk "$DISK" --part "$EFI_PARTITION" --loader "\\EFI\\BOOT\\$loader" --label bootsmith || return
    efibootmgr -q --bootnext "$(efibootmgr | sed -n 's/^Boot\([0-9A-F]*\)\*\? *bootsmith.*/\1/p' | head -n 1)"
  else
    false
  fi
}

# Sets why if the disk must be left alone.
is_spared() {
  # An unreadable disk must not pass for a blank one.
  head -c 65536 "$DISK" >/dev/null || fail "cannot read $DISK"
  found=$(blkid -p -o value -s PTUUID "$DISK") || [ $? = 2 ] || fail "cannot tell what $DISK holds"
  why="it holds another node of this cluster"
  case $found in
    "$CLUSTER_ID-$NODE_ID"????????)
      why="it holds this node already"
      [ "$((0x${found#"$CLUSTER_ID-$NODE_ID"}))" -ge "$GENERATION" ]
      ;;
    "$CLUSTER_ID"-*) ;;
    *) false ;;
  esac
}

within 60 "the disk $DISK" test -e "$DISK"
DISK=$(readlink -f "$DISK")
if [ "$REINSTALL" != true ] && is_spared; then
  say "leaving $DISK alone, as $why"
  report spared
  if boot_from_disk || [ -n "$REPORT_URL" ]; then exec systemctl reboot; fi
  say "put the disk before the network in this machine's boot order, and restart it"
  exit 0
fi

case $INSTALLER in
  coreos-installer) set -- install "$DISK" --offline --ignition-file "$CONFIG" ;;
  flatcar-install)
    # The boot loader knows where it got the system from.
    files=$(tr ' ' '\n' </proc/cmdline | sed -n 's/^bootsmith\.files=//p')
    fetch "$VAR/image.bin.bz2" "$IMAGE_SHA256" "$files/$IMAGE_PATH"
    set -- -d "$DISK" -f "$VAR/image.bin.bz2" -i "$CONFIG"
    ;;
esac

# The server hands the config out once, so a second try uses the copy.
if [ ! -e "$CONFIG" ]; then
  server -o "$CONFIG.part" "$CONFIG_URL" || fail "the boot server refuses this node's config; arm the node and restart it"
  [ "$(sha256sum <"$CONFIG.part")" = "$CONFIG_SHA256  -" ] || fail "refused the node's config: it is not the one that was announced"
  mv "$CONFIG.part" "$CONFIG"
fi

report installing || true
"$INSTALLER" "$@"
# Each system would move the backup table to the disk's end when it changed the GUID.
sfdisk -q --no-reread --no-tell-kernel --relocate gpt-bak-std "$DISK"
sfdisk -q --no-reread --no-tell-kernel --disk-id "$DISK" "$CLUSTER_ID-$NODE_ID$(printf %08x "$GENERATION")"
sync
report installed || true
boot_from_disk || true
systemctl reboot
