# shellcheck shell=sh
# usage: result.sh [confirm]
# Waits a few seconds for switch.sh to end. Prints its result or, if it is still at work, what it waits for.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

waiting() {
  cat "$WORK/waiting" 2>/dev/null || true
}

[ $# = 0 ] || [ "$(waiting)" != confirmation ] || touch "$WORK/confirmed"
for _ in $(seq 30); do
  [ -e "$WORK/state" ] || { cat "$VAR/apply-result" 2>/dev/null || echo "none"; exit; }
  [ "$(waiting)" != confirmation ] || [ -e "$WORK/confirmed" ] || break
  sleep 0.1
done
# For an operator who vanished just before starting it.
[ "$(cat "$WORK/state")" != staged ] || systemctl start --no-block bootsmith-apply.service || true
echo "waiting $(waiting)"
