#!/bin/sh
# Mounts the data disks at every boot. The first boot chooses each device, formats it if it may, and
# records its UUID. Later boots go by that UUID and never format, as devices can swap names.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=luks.sh
[ -z "${ENCRYPTION:-}" ] || . /etc/bootsmith/luks.sh

mkdir -p "$VAR/disks"
show node "$NODE_NAME"
# The status port is closed after the first boot, unless there is a crash to report. A switch reports its own.
trap '[ $? = 0 ] || [ -z "${RUNTIME_DIRECTORY:-}" ] || [ ! -e "$VAR/done" ] || { show crash "disks: ${said:-a command failed}" && systemctl start --no-block bootsmith-status.socket; }' EXIT

# probe TAG [DEVICE]. Status 2 says that the device has no such tag.
probe() {
  blkid -p -o value -s "$1" "${2:-$device}" || [ $? = 2 ] || fail "cannot tell what $device holds"
}

find_device() {
  blkid -c /dev/null -l -o device -t "$1"
}

format() {
  if ! have "mkfs.$filesystem"; then
    package=e2fsprogs
    [ "$filesystem" = ext4 ] || package=xfsprogs
    sh -c "${INSTALL_COMMAND:-false} $package" >/dev/null || fail "this image has no mkfs.$filesystem, and $package cannot be installed"
  fi
  say "formatting $device as $filesystem, for $path"
  put "$record.formatting" </dev/null
  sync
  within 20 "$device to be released" sh "$ETC/release.sh" "$device"
  if [ -n "${ENCRYPTION:-}" ]; then
    # Only the outside has the label, or a search for it could find either.
    encrypt "$device" "$label"
    unlock "$device"
    set -- "$volume"
  else
    set -- -L "$label" "$device"
  fi
  output=$("mkfs.$filesystem" -q "$@" 2>&1) || fail "cannot format $device: $(echo "$output" | head -n 1)"
}

# Data that is to be kept is neither formatted nor used unless it is encrypted just as the node is.
look_inside() {
  fix="to use the disk, copy its data away and set keep: false"
  if $ours && [ "$holds" = crypto_LUKS ]; then
    [ -n "${ENCRYPTION:-}" ] || fail "$device, for $path, is encrypted and this node is not; $fix"
    unlock "$device"
    holds=$(probe TYPE "$volume")
  elif [ -n "${ENCRYPTION:-}" ] && { $ours || { [ "$holds" = "$filesystem" ] && ! $wipe; }; }; then
    $ours || fix="to use the disk, copy its data away and set wipe: true"
    fail "$device, for $path, holds data that is not encrypted; $fix"
  fi
}

claim_device() {
  case $device in /dev/disk/*) ;; *) device=$(find_device "LABEL=$label" || echo "$device") ;; esac
  [ -b "$device" ] || fail "there is no disk $device, for $path"
  [ -z "$(lsblk -nro MOUNTPOINT "$device" | tr -d '\n')" ] || fail "$device is in use, so it cannot be the disk for $path; name that disk under /dev/disk/by-id"
  # An unreadable disk must not pass for a blank one.
  head -c 65536 "$device" >/dev/null || fail "cannot read $device"
  holds=$(probe TYPE)
  table=$(probe PTTYPE)
  holds=${holds:-${table:+a partition table}}
  labelled=$(probe LABEL)
  [ "${labelled:-$label}" = "$label" ] || ! cut -d' ' -f4 "$ETC/disks" | grep -qxF -- "$labelled" ||
    fail "$device holds the data of another of this node's disks, not of $path; name each disk under /dev/disk/by-id"
  case $labelled in bs-*) ours=true ;; *) ours=false ;; esac
  if [ "$labelled" = "$label" ] && { ! $keep || [ -e "$record.formatting" ]; }; then
    holds=
  elif $keep; then
    look_inside
  fi
  if [ -z "$holds" ]; then
    format
  elif $keep && [ "$holds" = "$filesystem" ] && { ! $wipe || $ours; }; then
    say "keeping the data on $device, for $path"
  elif $wipe; then
    format
  else
    fail "not formatting $device for $path, as it holds $holds; if that data may be lost, set wipe: true"
  fi
  uuid=$(probe UUID)
  sync
  echo "$uuid" | put "$record"
  sync
}

# A member's data is of use only to the config that wrote it, and only while its peers have no quorum without it.
check_etcd_data() {
  # shellcheck source=quorum.sh disable=SC1091
  . /etc/bootsmith/quorum.sh
  export ETCD_CLIENT=etcd/peer
  if [ -d /var/lib/etcd/member ] && { [ "$(cat /var/lib/etcd/.owner 2>/dev/null)" != "$ETCD_DATA_OWNER" ] || list_members; }; then
    aside=/var/lib/etcd/member.old.$(date +%s)
    say "moving the data of an earlier etcd member to $aside"
    mv /var/lib/etcd/member "$aside"
    sync
  fi
  echo "$ETCD_DATA_OWNER" | put /var/lib/etcd/.owner
}

! have udevadm || udevadm settle || true
while read -r device path filesystem label keep wipe options <&3; do
  record=$VAR/disks/$label
  [ -s "$record" ] || claim_device
  ! mountpoint -q "$path" || continue
  found=$(find_device "UUID=$(cat "$record")") || fail "the disk for $path, once $device, is missing; if it has died, reprovision this node"
  volume=$found
  [ -z "${ENCRYPTION:-}" ] || unlock "$found"
  mkdir -p "$path"
  output=$(mount -t "$filesystem" -o "$options" "$volume" "$path" 2>&1) || fail "cannot mount $found: $(echo "$output" | head -n 1)"
  ! have restorecon || restorecon "$path" || true
done 3<"$ETC/disks"
[ -z "${ETCD_DATA_OWNER:-}" ] || once etcd-disk check_etcd_data
show error ""
