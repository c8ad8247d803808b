# shellcheck shell=sh
# usage: ssh-keys.sh forward | back, in the folder of a switch, with plan.env loaded.
# Puts the lines of SSH_KEYS where a first boot does, takes out the keys of SSH_REMOVED_IDS, and leaves all other lines.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
[ -n "${SSH_LAYOUT:-}" ] || exit 0

# as_user COMMAND...: in the home of $user. Root must not follow links that the user can make, and sshd wants this owner.
as_user() {
  account=$(getent passwd "$user") || { echo "there is no user $user to give the SSH keys to" >&2 && exit 1; }
  # shellcheck disable=SC2016
  chroot --userspec="$(echo "$account" | cut -d: -f3,4)" / sh -ec 'cd "$0" && "$@"' "$(echo "$account" | cut -d: -f6)" "$@"
}

# write_keys FILE SOURCE replaces a file of $user in one step. With no line left, it removes the file.
write_keys() {
  [ -s "$2" ] || { as_user rm -f "$1"; return; }
  # shellcheck disable=SC2016
  as_user sh -ec 'mkdir -p "${0%/*}"; cat >.ssh/.bootsmith; sync .ssh/.bootsmith; mv -T .ssh/.bootsmith "$0"' "$1" <"$2"
  ! command -v restorecon >/dev/null || restorecon -R "$(as_user pwd)/.ssh" || true
}

# Prints the SHA-256 of the key on each line of its input.
key_ids() {
  grep -oE '(^|[[:space:]"])AAAA[A-Za-z0-9+/=]{40,}' | while read -r key; do
    printf %s "$key" | base64 -di 2>/dev/null | sha256sum | cut -c -64
  done
}

is_among() {
  case " $2 " in *" $1 "*) ;; *) false ;; esac
}

is_dropped() {
  ! is_among "$1" "$SSH_KEY_IDS" || return 0
  is_among "$1" "$SSH_REMOVED_IDS" && ! is_among "$1" "$others" && ! is_among "$user:$1" "${SSH_PATCHED_IDS:-}"
}

# edit FILE LINES, for $user. The keys in $others stay, as the node also has them from elsewhere.
edit() {
  old=ssh-keys.$user.${1##*/}
  # shellcheck disable=SC2016
  as_user sh -ec '[ ! -e "$0" ] || cat "$0"' "$1" >"$old"
  sync "$old"
  echo "$user $1" >>edited-ssh-keys
  sync edited-ssh-keys .
  while IFS= read -r line || [ -n "$line" ]; do
    id=$(printf '%s\n' "$line" | key_ids | head -n 1)
    if [ -z "$id" ] || ! is_dropped "$id"; then printf '%s\n' "$line"; fi
  done <"$old" >next-ssh-keys
  [ -z "$2" ] || printf '%s\n' "$2" >>next-ssh-keys
  write_keys "$1" next-ssh-keys
}

# Prints a Python expression, in which c is the image's own cloud-init config.
from_image() {
  python3 -c "from cloudinit.util import read_conf_with_confd as read; c = read('/etc/cloud/cloud.cfg'); print($1)"
}

# A cloud may rename the default user. cloud-init then leaves that name in what it tells those who log in as root.
default_user() {
  user=root
  as_user cat .ssh/authorized_keys 2>/dev/null | sed -n 's/.*Please login as the user \\"\([^\\]*\)\\".*/\1/p' | grep -m 1 . ||
    from_image "c['system_info']['default_user']['name']"
}

edit_for_cloud_init() {
  others=$(cloud-init query public_ssh_keys 2>/dev/null | key_ids | tr '\n' ' ')
  login=NONE
  if [ -z "$SSH_ONLY_ROOT" ]; then
    login=${SSH_USER:-$(default_user)}
    SSH_PATCHED_IDS=$(echo " $SSH_PATCHED_IDS" | sed "s/ default:/ $login:/g")
    user=$login
    [ "$user" = root ] || edit .ssh/authorized_keys "$SSH_KEYS"
  fi
  disabled=${SSH_DISABLE_ROOT:-$(from_image "str(c.get('disable_root', True)).lower()")}
  refusal="no-port-forwarding,no-agent-forwarding,no-X11-forwarding,command=\"echo 'Please login as the user"
  refusal="$refusal \\\"$login\\\" rather than the user \\\"root\\\".';echo;sleep 10;exit 142\""
  case $disabled in
    false | 0) lines=$SSH_KEYS ;;
    *) lines=$(printf '%s\n' "$SSH_BARE_KEYS" | while IFS= read -r key; do printf '%s\n' "${key:+$refusal $key}"; done) ;;
  esac
  user=root
  edit .ssh/authorized_keys "$lines"
}

others=''
case "$1 $SSH_LAYOUT" in
  back*)
    [ -e edited-ssh-keys ] || exit 0
    while read -r user file; do write_keys "$file" "ssh-keys.$user.${file##*/}" || true; done <edited-ssh-keys
    ;;
  'forward cloud-init') edit_for_cloud_init ;;
  *)
    user=$SSH_USER
    edit .ssh/authorized_keys.d/ignition "$SSH_KEYS"
    # Flatcar's update-ssh-keys has copied every fragment to this file. Run again, it would drop lines added by hand.
    if [ "$SSH_LAYOUT" = flatcar ]; then
      others=$(as_user grep -rhs '' .ssh/authorized_keys.d | key_ids | tr '\n' ' ')
      edit .ssh/authorized_keys "$SSH_KEYS"
    fi
    ;;
esac
sync
