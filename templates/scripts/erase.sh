#!/bin/sh
# usage: erase.sh FILE. Overwrites and deletes the installer's copy of the config, which lies outside the encrypted
# root. A file that is only deleted can still be read from the device.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh

# Prints the first block and the number of blocks, of 4 KiB, of each place on the device that holds the file.
# Btrfs writes nothing in place, and filling it up would leave the smallest gaps, such as this file's, unwritten.
btrfs_blocks() {
  subvolume=$(btrfs inspect-internal rootid "$dir")
  for tree in chunk "$subvolume"; do
    btrfs inspect-internal dump-tree -t "$tree" "$device"
  done | awk -v inode="($(stat -c %i "$file")" '
    $1 == "item" { ours = $4 == inode; chunk = $5 == "CHUNK_ITEM" ? $6 + 0 : -1 }
    chunk >= 0 && $1 == "length" { length_of_chunk = $2 }
    chunk >= 0 && $1 == "stripe" { from[++n] = chunk; to[n] = chunk + length_of_chunk; at[n] = $6 }
    ours && /extent data disk byte/ {
      for (i = 1; i <= n; i++)
        if ($5 >= from[i] && $5 < to[i]) printf "%d %d\n", (at[i] + $5 - from[i]) / 4096, $7 / 4096
    }'
}

erase_from_btrfs() {
  device=$(findmnt -nvo SOURCE -T "$dir" | tail -n 1)
  blockdev --flushbufs "$device"
  blocks=$(btrfs_blocks)
  # A smaller file may lie among the metadata. It is a pointer, as a config with keys is larger.
  [ -n "$blocks" ] || [ "$(stat -c %s "$file")" -le 4096 ] || fail "cannot find $1 on $device, to erase it"
  echo "$blocks" | while read -r first count; do
    [ -z "$first" ] || dd if=/dev/zero of="$device" bs=4096 seek="$first" count="$count" oflag=direct conv=fsync status=none
  done
}

dir=${1%/*}
file=$1.erased
[ -e "$1" ] || [ -e "$file" ] || exit 0
# The unit has mounts of its own.
[ -w "$dir" ] || mount -o remount,rw "$dir"
# After a power cut, nothing may take what is left for a config.
[ ! -e "$1" ] || mv "$1" "$file"
sync
case $(stat -fc %T "$dir") in
  btrfs) erase_from_btrfs "$1" ;;
  *) shred -n 1 "$file" ;;
esac
rm "$file"
sync
# An SSD keeps what was overwritten until it needs the room.
fstrim "$dir" 2>/dev/null || true
