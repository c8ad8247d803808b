#!/bin/sh
# Runs each line from the second serial port as a script in base64.
exec <>/dev/ttyS1 >&0 2>&0
stty raw -echo
udevadm settle
echo "--ready--"
while read -r script; do
  sh -ec "$(echo "$script" | base64 -d)" </dev/null
  echo "--exit $?--"
done
