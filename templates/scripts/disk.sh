#!/bin/sh
# Installs the running live system on DISK, with the node's config, unless one
# of the machine's disks holds this cluster already.
#
# A disk's GUID says so: CLUSTER_ID, then NODE_ID, then the config's
# generation. It is set last, and both systems leave a GUID that is not their
# image's own as it is.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
mkdir -p "$VAR"
CONFIG=$ETC/node.ign
# shellcheck source=medium.sh
[ -z "$MEDIUM_ID" ] || . /etc/bootsmith/medium.sh

server() {
  curl -gfsS --noproxy '*' --cacert "$ETC/server.pem" --connect-timeout 20 -m 120 "$@"
}

# Without a boot server, there is nobody to tell.
report() {
  say "$1: $DISK"
  [ -z "$REPORT_URL" ] || server --retry 5 --retry-all-errors -X POST "$REPORT_URL/$1"
}

boot_entries() {
  efibootmgr | sed -n 's/^Boot\([0-9A-F]\{4\}\)\*\? *bootsmith\([[:space:]].*\)\?$/\1/p'
}

# A network-first boot order would otherwise lead back here. Only UEFI lets a system choose.
boot_from_disk() {
  [ -d /sys/firmware/efi ] && have efibootmgr || return
  # An entry names its partition by a GUID, which the next image changes.
  for entry in $(boot_entries); do efibootmgr -q --delete-bootnum --bootnum "$entry" || return; done
  efibootmgr -q --create-only --disk "$DISK" --part "$EFI_PARTITION" --loader "$EFI_LOADER" --label bootsmith || return
  entry=$(boot_entries)
  # Right after the entry that booted this system, so that the network keeps its turn, and the
  # firmware does not go on to its own entry for the disk, whose loader may rewrite the order.
  # A medium has no more to do, so the disk goes before it.
  current=$(efibootmgr | sed -n 's/^BootCurrent: //p')
  order=$(efibootmgr | sed -n 's/^BootOrder: //p')
  case $MEDIUM_ID,$order, in
    [!,]*) order=$entry${order:+,$order} ;;
    *,"${current:-none}",*) order=$(echo "$order" | sed "s/$current/&,$entry/") ;;
    *) order=${order:+$order,}$entry ;;
  esac
  efibootmgr -q --bootorder "$order" || say "warning: cannot add $DISK to the boot order"
  efibootmgr -q --bootnext "$entry"
}

# probe TAG DEVICE: reads the device itself, as udev's record may be outdated. Status 2 says that it has no such tag.
probe() {
  blkid -p -o value -s "$1" "$2"
}

# Lists the machine's other disks. One with the GUID of DISK is only another path to it.
other_disks() {
  for disk in $(lsblk -dnrpo NAME,TYPE | sed -n 's/ disk$//p'); do
    [ "$disk" = "$DISK" ] || [ "$(probe PTUUID "$disk")" = "${guid:-none}" ] || echo "$disk"
  done 2>/dev/null
}

# is_spared DEVICE: sets why if the machine must boot that disk as it is.
is_spared() {
  why="it holds another node of this cluster"
  found=$guid
  [ "$1" = "$DISK" ] || found=$(probe PTUUID "$1" 2>/dev/null)
  case $found in
    "$CLUSTER_ID-$NODE_ID"????????)
      why="it holds this node already"
      [ "$((0x${found#"$CLUSTER_ID-$NODE_ID"}))" -ge "$GENERATION" ]
      ;;
    "$CLUSTER_ID"-*) [ "$1" = "$DISK" ] ;;
    *) false ;;
  esac
}

# Only DISK is ever written, so what is wrong with another disk is for the operator to fix.
check_other_disk() {
  case $(probe PTUUID "$1") in "$CLUSTER_ID"-*)
    case $named:$guid in
      /dev/disk/* | *:"$CLUSTER_ID"-*) ;;
      *) fail "not installing on $DISK, as this cluster is on $1, and the two may have swapped names; set the node's disk to a name in /dev/disk/by-id" ;;
    esac
    ;;
  esac
  for device in $(lsblk -nrpo NAME,TYPE "$1" | sed -En 's/ (disk|part)$//p'); do
    for label in $UNIQUE_LABELS; do
      [ "$(probe LABEL "$device")" != "$label" ] || [ "$(probe USAGE "$device")" = raid ] ||
        fail "not installing on $DISK, as $device has a file system labelled $label, which the installed system would take for its own; wipe, relabel or remove it"
    done
  done
}

settle() {
  ! have udevadm || udevadm settle || true
}

settle
# The medium in another machine is the likeliest reason for a missing disk.
[ -z "$MEDIUM_ID" ] || [ -e "$DISK" ] || check_machine
within 60 "the disk $DISK" test -e "$DISK"
# The other disks may be slower to appear.
settle
named=$DISK
DISK=$(readlink -f "$DISK")
[ -z "$MEDIUM_ID" ] || find_media
# An unreadable disk must not pass for a blank one.
head -c 65536 "$DISK" >/dev/null || fail "cannot read $DISK"
guid=$(probe PTUUID "$DISK") || [ $? = 2 ] || fail "cannot tell what $DISK holds"
others=$(other_disks)

# Disks can swap names from one boot to the next, so any of them may be the installed one.
for disk in $others "$DISK"; do
  if [ "$REINSTALL" != true ] && is_spared "$disk"; then
    DISK=$disk
    say "leaving $DISK alone, as $why"
    report spared
    if boot_from_disk || [ -n "$REPORT_URL" ]; then exec systemctl reboot; fi
    source="the network"
    [ -z "$MEDIUM_ID" ] || source="the installer's medium"
    say "put the disk before $source in this machine's boot order, and restart it"
    exit 0
  fi
done
if [ -n "$MEDIUM_ID" ]; then
  check_machine
  check_disk "$named"
fi
for disk in $others; do check_other_disk "$disk"; done

case $INSTALLER in
  coreos-installer) set -- install "$DISK" --offline --ignition-file "$CONFIG" ;;
  flatcar-install)
    if [ -n "$MEDIUM_ID" ]; then
      copy_disk_image "$VAR/image.bin.bz2"
    else
      # The boot loader knows where it got the system from.
      files=$(tr ' ' '\n' </proc/cmdline | sed -n 's/^bootsmith\.files=//p')
      fetch "$VAR/image.bin.bz2" "$IMAGE_SHA256" "$files/$IMAGE_PATH"
    fi
    set -- -d "$DISK" -f "$VAR/image.bin.bz2" -i "$CONFIG"
    ;;
esac

# The server hands the config out once, so a second try uses the copy.
if [ ! -e "$CONFIG" ]; then
  server -o "$CONFIG.part" "$CONFIG_URL" || fail "the boot server refuses this node's config; arm the node and restart it"
  [ "$(sha256sum <"$CONFIG.part")" = "$CONFIG_SHA256  -" ] || fail "refused the node's config: it is not the one that was announced"
  mv "$CONFIG.part" "$CONFIG"
fi

[ -z "$MEDIUM_ID" ] || count_down
report installing || true
[ ! -b "$DISK" ] || within 60 "$DISK to be released" sh "$ETC/release.sh" "$DISK"
"$INSTALLER" "$@"
# Each system would move the backup table to the disk's end when it changed the GUID.
sfdisk -q --no-reread --no-tell-kernel --relocate gpt-bak-std "$DISK"
[ -z "$MEDIUM_ID" ] || copy_bundle
sfdisk -q --no-reread --no-tell-kernel --disk-id "$DISK" "$CLUSTER_ID-$NODE_ID$(printf %08x "$GENERATION")"
sync
report installed || true
boot_from_disk || true
systemctl reboot
