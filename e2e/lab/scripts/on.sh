#!/bin/bash
# Runs a command on a machine of `make lab-shell`. As with ssh, the machine's shell reads the words again.
set -eu

if [ $# = 0 ]; then
  echo "usage: on NODE [COMMAND...]" >&2
  exit 2
fi
pid=$(ask-lab pid "$1")
shift
exec nsenter --mount --uts --ipc --net --pid --root --wd --target "$pid" \
  /usr/bin/env -i HOME=/root TERM="${TERM:-dumb}" "$LAB_NODE_PATH" bash -c "${*:-bash}"
