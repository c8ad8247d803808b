# shellcheck shell=sh
# What encryption.sh and disks.sh share. The TPM opens the root, and the recovery key on the root opens the data disks.

KEY=$ETC/recovery.key
# Every key that this machine has had. A state that was rebuilt gives it a new one.
KEYS=$VAR/recovery-keys
# The key is random, so stretching it would only cost time and memory.
FAST_KDF='--pbkdf pbkdf2 --pbkdf-force-iterations 1000'

# try WHAT COMMAND...: fails with the command's last line.
try() {
  what=$1
  shift
  output=$("$@" 2>&1 </dev/null) || fail "cannot $what: $(echo "$output" | tail -n 1)"
}

# opens KEY DEVICE. It skips the tokens, or the TPM would answer for any key.
opens() {
  cryptsetup open --test-passphrase --disable-external-tokens --key-file "$1" "$2" 2>/dev/null
}

# Lets the recovery key open a device that only an earlier key opens.
add_key() {
  ! opens "$KEY" "$1" || return 0
  for name in $(set +f && cd "$KEYS" && echo *); do
    opens "$KEYS/$name" "$1" || continue
    say "adding the new recovery key to $1"
    # shellcheck disable=SC2086
    try "add a key to $1" cryptsetup luksAddKey -q $FAST_KDF --key-file "$KEYS/$name" "$1" "$KEY"
    return
  done
  return 1
}

# encrypt DEVICE LABEL
encrypt() {
  # shellcheck disable=SC2086
  try "encrypt $1" cryptsetup luksFormat -q --type luks2 $FAST_KDF --label "$2" --key-file "$KEY" "$1"
}

# unlock DEVICE: sets volume to the device inside it.
unlock() {
  volume=/dev/mapper/luks-$(cryptsetup luksUUID "$1") || fail "$1 is not encrypted"
  [ ! -e "$volume" ] || return 0
  add_key "$1" || fail "this node's recovery key does not open $1; if its data may be lost, set keep: false"
  try "open $1" cryptsetup open --allow-discards --key-file "$KEY" "$1" "${volume##*/}"
}
