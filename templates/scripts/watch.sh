#!/bin/sh
# Runs for as long as the machine does. It reports a component that keeps crashing, on the
# console and the status port, and follows changes of address. It takes no input from the network.
# shellcheck source-path=SCRIPTDIR source=lib.sh disable=SC1091
. /etc/bootsmith/lib.sh
set +e

show node "$NODE_NAME"
[ -z "${FOUNDER_ADDRESSES:-}" ] || sh "$ETC/founders.sh" &
[ -z "${APPROVER:-}" ] || sh "$ETC/approve.sh" &
[ -z "${BACKUP_EVERY:-}" ] || sh "$ETC/backup.sh" &
[ -z "${METADATA_ADDRESSES:-}" ] || sh "$ETC/metadata.sh" &
case $API_TARGETS in *@live*)
  # shellcheck source=failover.sh disable=SC1091
  . /etc/bootsmith/failover.sh
  ;;
esac
round=0 crash=
while sleep 5; do
  previous=$crash
  crash=$(sh "$ETC/crashes.sh" 2>/dev/null | head -n 1)
  if [ -n "$crash" ]; then
    [ "${crash%%:*}" = "${previous%%:*}" ] || echo "bootsmith: $crash"
    show crash "$crash"
    systemctl start bootsmith-status.socket
  # One quiet round may be only the moment between two crashes.
  elif [ -z "$previous" ] && rm "$RUNTIME_DIRECTORY/crash" 2>/dev/null && [ -e "$VAR/done" ]; then
    systemctl stop bootsmith-status.socket
  fi
  [ -e "$VAR/done" ] || continue
  [ -z "${SEEN:-}" ] || leave_unready_api_servers
  round=$((round + 1))
  [ $((round % 6)) = 1 ] || continue
  sh "$ETC/refresh.sh"
  [ ! -e "$ETC/report.sh" ] || sh "$ETC/report.sh"
done
