# shellcheck shell=sh
# Prints the snapshot of this name or, with no argument, the names of all.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

if [ $# = 1 ]; then
  cat "$VAR/snapshots/$1"
elif [ -d "$VAR/snapshots" ]; then
  ls "$VAR/snapshots"
fi
