# shellcheck shell=sh
# Reads an inventory, and prints the state of its entries, of those in the node's own inventory,
# and of every file with bootsmith in its path.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

entries=$(cat - "$ETC/inventory" 2>/dev/null || true; find /etc /usr/local/share/ca-certificates -xdev -type f -path '*bootsmith*' 2>/dev/null || true)
printf '%s\n' "$entries" | sort -u | while IFS= read -r entry; do
  case $entry in
    /*) [ ! -f "$entry" ] || printf 'file %s %s %s\n' "$(stat -Lc %a "$entry")" "$(sha256sum <"$entry" | cut -c -64)" "$entry" ;;
    'enabled '* | 'masked '*) printf 'unit %s %s\n' "${entry#* }" "$(systemctl is-enabled -- "${entry#* }" 2>/dev/null)" ;;
    'mount-point '*)
      dir=${entry#* }
      if mountpoint -q "$dir" || [ -n "$(find -H "$dir" ! -type d -print -quit 2>/dev/null)" ]; then echo "occupied $dir"; fi
      ;;
  esac
done
# The inventory of an older release does not list the SSH keys. Only that list is taken from the user data, which has secrets.
if ! grep -qs '^boot ' "$ETC/inventory"; then
  fragment=/home/core/.ssh/authorized_keys.d/ignition
  [ -L "$fragment" ] || grep -sE '(^| )AAAA' "$fragment" | sed 's/^/boot-keys ignition /'
  for file in /var/lib/cloud/instance/cloud-config.txt /var/lib/cloud/instance/user-data.txt /etc/cloud/cloud.cfg.d/zz-bootsmith.cfg; do
    gzip -cdf "$file" 2>/dev/null | sed -n "/^ssh_authorized_keys:\$/,/^[^ -]/s/^[ -]/boot-keys yaml:${file##*/} &/p"
  done
fi
[ ! -e "$WORK/state" ] || echo switching
[ ! -e /run/bootsmith-reboot-required ] || echo reboot-required
# A control plane that is stuck on a manifest or a chart must be able to take the corrected one.
[ -e "$VAR/done" ] || [ -e "$VAR/register.done" ] || echo bootstrapping
