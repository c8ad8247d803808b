#!/bin/sh
# Finishes the root that Ignition has encrypted, before the node joins. At every boot, it sees to it that this
# machine's TPM and the recovery key open it.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
# shellcheck source=luks.sh
. /etc/bootsmith/luks.sh

# Neither way binds to a PCR: updates of the OS, the boot loader and the firmware change them.
bind_with_clevis() {
  slots=$(clevis luks list -d "$ROOT_DEVICE" | sed -n 's/^\([0-9]*\):.*tpm2.*/\1/p')
  for slot in $slots; do
    ! clevis luks pass -d "$ROOT_DEVICE" -s "$slot" >/dev/null 2>&1 || return 0
  done
  say "enrolling this machine's TPM"
  try "enrol the TPM" clevis luks bind -y -k "$KEY" -d "$ROOT_DEVICE" tpm2 '{}'
  for slot in $slots; do
    try "forget the old TPM" clevis luks unbind -f -d "$ROOT_DEVICE" -s "$slot"
  done
}

bind_with_systemd() {
  ! cryptsetup open --test-passphrase --token-only "$ROOT_DEVICE" </dev/null >/dev/null 2>&1 || return 0
  say "enrolling this machine's TPM"
  # systemd would take the old TPM's slot for this one's, so that goes first, but not for a TPM that is only failing.
  try "use the TPM" systemd-creds encrypt --with-key=tpm2 --tpm2-pcrs= --name=test "$ETC/lib.sh" -
  try "forget the old TPM" systemd-cryptenroll --wipe-slot=tpm2 "$ROOT_DEVICE"
  try "enrol the TPM" systemd-cryptenroll --unlock-key-file="$KEY" --tpm2-device=auto --tpm2-pcrs= "$ROOT_DEVICE"
}

bind_tpm() {
  [ -e /dev/tpmrm0 ] || fail "this machine has no TPM 2.0; turn it on in the firmware, or remove encryption"
  "bind_with_$TPM_BINDING"
}

# Grows the root up to the next partition, in whole MiB: LUKS does not open a partition that ends inside a sector.
grow_root() {
  partition=$(readlink -f "/sys/class/block/$(lsblk -dno KNAME "$ROOT_DEVICE")")
  disk=${partition%/*}
  start=$(cat "$partition/start")
  end=$(($(cat "$disk/size") - 2048))
  for other in $(set +f && cat "$disk"/*/start); do
    [ "$other" -le "$start" ] || [ "$other" -ge "$end" ] || end=$other
  done
  size=$(((end - start) / 2048))
  if [ "$((size * 2048))" -gt "$(cat "$partition/size")" ]; then
    number=$(cat "$partition/partition")
    echo ",${size}MiB" | sfdisk -q --no-reread --no-tell-kernel -N "$number" "/dev/${disk##*/}"
    try "grow the root" partx --update --nr "$number" "/dev/${disk##*/}"
    udevadm settle || true
  fi
  try "grow the root" cryptsetup resize --key-file "$KEY" "$ROOT_VOLUME"
  try "grow the root" resize2fs "/dev/mapper/$ROOT_VOLUME"
}

show node "$NODE_NAME"
[ -e "$VAR/done" ] || show step encryption
udevadm settle || true
[ "$(blkid -p -o value -s TYPE "$ROOT_DEVICE")" = crypto_LUKS ] || fail "the root, $ROOT_DEVICE, is not encrypted"
mkdir -p "$KEYS"
chmod 700 "$KEYS"
put "$KEYS/$(sha256sum <"$KEY" | cut -c -16)" <"$KEY"
add_key "$ROOT_DEVICE" || fail "no recovery key of this node opens $ROOT_DEVICE"
for uuid in $(set +f && cat "$VAR"/disks/* 2>/dev/null); do
  # A disk that is away gets the key when it is next opened.
  add_key "/dev/disk/by-uuid/$uuid" || true
done

# A new machine must not join if it cannot boot again by itself. One that has joined is of more use up than down.
if [ -e "$VAR/done" ]; then
  (bind_tpm) || say "warning: the next boot may ask for the recovery key"
else
  bind_tpm
fi

# Ignition's own copy, which remove does not know of.
[ ! -e "/etc/luks/$ROOT_VOLUME" ] || shred -n 1 -u "/etc/luks/$ROOT_VOLUME"
once erase-config sh "$ETC/erase.sh" "$INSTALLED_CONFIG"
[ -z "${GROW_ROOT:-}" ] || once grow-root grow_root
show error ""
