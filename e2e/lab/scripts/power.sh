#!/bin/bash
# Starts a machine of `make lab-shell`, or cuts its power.
set -eu

case "$# ${2:-}" in
  "2 on" | "2 off") exec ask-lab "$2" "$1" ;;
esac
echo "usage: power NODE on|off" >&2
exit 2
