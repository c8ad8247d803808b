#!/bin/bash
# Sends VERB NODE to the process that holds the machines of `make lab-shell`, and prints its answer.
set -eu

exec 3<>"/dev/tcp/127.0.0.1/$LAB_PORT"
echo "$1 $2" >&3
read -r outcome answer <&3
if [ "$outcome" != ok ]; then
  echo "$answer" >&2
  exit 1
fi
[ -z "$answer" ] || echo "$answer"
