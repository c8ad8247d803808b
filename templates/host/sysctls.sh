# shellcheck shell=sh
# usage: sysctls.sh forward | back, in the folder of a switch, with plan.env loaded.
# Deleting a file does not undo its sysctls. So this notes the running values before the files change, and writes them back.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh
[ -n "${SYSCTLS_TO_SAVE:-}" ] || exit 0

# Prints PATH=VALUE for each path that exists. A path may be a glob.
running_values() (
  set +f
  for file in $1; do
    value=$(head -n 1 "$file" 2>/dev/null) || continue
    printf '%s=%s\n' "$file" "$value"
  done
)

write_value() {
  [ ! -e "$1" ] || [ "$(head -n 1 "$1")" = "$2" ] || printf '%s\n' "$2" >"$1"
}

case $1 in
  forward)
    running_values "$SYSCTLS_TO_SAVE" >running-sysctls
    running_values "$SYSCTLS_TO_RECORD" >>"$VAR/sysctls"
    sync running-sysctls "$VAR/sysctls"
    printf '%s\n' "$SYSCTLS_TO_RESTORE" | while IFS= read -r line; do
      ! write_value "${line%%=*}" "${line#*=}" || continue
      # With no known value, the next plan has a reboot.
      printf '%s\n' "${line%%=*}" >>"$VAR/sysctls"
      printf '%s\n' "the kernel refuses $line; apply again, which will reboot the node" >&2
      exit 1
    done
    ;;
  back)
    [ -e running-sysctls ] || exit 0
    while IFS= read -r line; do write_value "${line%%=*}" "${line#*=}" || true; done <running-sysctls
    ;;
esac
