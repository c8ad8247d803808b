# shellcheck shell=sh
# What disk.sh does only when it has booted from an installer image: a USB stick, a CD or virtual media.

# The image's label is in the CD's sector 12.
label_of() {
  dd if="$1" bs=2048 skip=12 count=1 status=none 2>/dev/null | tr -d '\0' | head -n 1
}

list_media() {
  for device in $(lsblk -dnrpo NAME); do
    case $(label_of "$device") in "bootsmith-installer $MEDIUM_ID "*) echo "$device" ;; esac
  done | grep . || { echo "no drive holds this image as it was exported; write it with dd, and leave it in" && false; }
}

# Sets media to each drive that holds this image, and reads the first one's label.
find_media() {
  within 60 "the installer's own medium" list_media
  media=$(list_media)
  medium=$(echo "$media" | head -n 1)
  read -r _ _ image_offset image_size bundle_offset bundle_size bundle_sha256 <<END
$(label_of "$medium")
END
}

# read_medium OFFSET SIZE
read_medium() {
  dd if="$medium" bs=4M iflag=skip_bytes,count_bytes skip="$1" count="$2" status=none
}

check_machine() {
  [ -n "$MACS" ] || return 0
  cards=$(set +f && cat /sys/class/net/*/address | grep -v '^00:00:00:00:00:00$' | tr '\n' ' ')
  for mac in $MACS; do
    case " $cards" in *" $mac "*) return 0 ;; esac
  done
  fail "not installing, as $NODE_NAME has the MAC address ${MACS%% *}, and this machine has ${cards:-none }instead"
}

# check_disk NAME: NAME is what cluster.yaml calls DISK.
check_disk() {
  fix="set the node's disk to a name in /dev/disk/by-id, and export it again"
  for device in $media; do
    ! lsblk -nrpo NAME "$device" | grep -qxF "$DISK" || fail "not installing on $DISK, as that is the installer's own medium; $fix"
    # A stick takes a letter, so that every disk which the kernel finds later has the name of the next one.
    case $1:$device in
      /dev/sd*:/dev/sd*)
        [ "$(printf '%s\n' "$DISK" "$device" | sort | head -n 1)" = "$DISK" ] ||
          fail "not installing on $DISK, as the installer's medium is $device, and has moved the names after it; $fix"
        ;;
    esac
  done
}

# copy_disk_image FILE
copy_disk_image() {
  say "reading the system from $medium"
  read_medium "$image_offset" "$image_size" >"$1"
  [ "$(sha256sum <"$1")" = "$IMAGE_SHA256  -" ] || fail "$medium is damaged; write the image to it again"
}

count_down() {
  say "about to install $NODE_NAME, which erases all of this disk:"
  lsblk -po NAME,SIZE,MODEL,SERIAL,FSTYPE,LABEL "$DISK" >&2
  for seconds in 30 25 20 15 10 5; do
    say "erasing $DISK in $seconds seconds; to keep it, switch this machine off"
    sleep 5
  done
}

# The bundle gets a partition at the disk's end. The installed system grows its root file system up to it.
copy_bundle() {
  [ "$bundle_size" != 0 ] || return 0
  say "copying the bundle to $DISK"
  mebibytes=$((bundle_size / 1048576 + 1))
  start=$(($(blockdev --getsize64 "$DISK") / 1048576 - mebibytes - 1))
  echo "start=${start}MiB, size=${mebibytes}MiB, name=bootsmith-bundle" | sfdisk -q --no-reread --no-tell-kernel -N 127 "$DISK" ||
    fail "$DISK has no room for the bundle"
  read_medium "$bundle_offset" "$bundle_size" | dd of="$DISK" bs=1M seek="$start" conv=notrunc,fsync status=none
  digest=$(dd if="$DISK" bs=1M skip="$start" iflag=count_bytes count="$bundle_size" status=none | sha256sum)
  [ "$digest" = "$bundle_sha256  -" ] || fail "$medium is damaged; write the image to it again"
}
