#!/bin/sh
# Is linked under the name of each program that a test plays. It passes the call to the test, and gives its reply.
# It uses only builtins, as starting processes is what these tests spend their time on.
name=${0##*/}
input=

case $name in
  # "timeout SECONDS" would go by the real clock, and "unshare -m" needs root.
  timeout | unshare)
    shift
    exec "$@"
    ;;
  *-restore)
    while IFS= read -r line; do
      input="$input$line
"
    done
    ;;
esac

# The commands of a pipeline share descriptors 8 and 9, so they take turns through a token in 7.
read -r _ <&7 || exit
printf '%s\0' "$#" "$name" "$PWD" "$PATH" "$input" "$@" >&8
{ read -r status real && IFS= read -r stdout && IFS= read -r stderr; } <&9 || exit

[ -z "$real" ] || exec "$real" "$@"
printf %b "$stdout"
printf %b "$stderr" >&2
exit "$status"
