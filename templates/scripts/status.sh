#!/bin/sh
# Answers on the status port, and reads nothing from the caller. Only the step's name is for anyone: the other
# FIELD:TEXT lines are encrypted for the operator, and padded so that their length tells nothing either.
grep -Hs . step
printf sealed:
printf 'status\n%-4096s' "$(grep -s . node crash error private message)" |
  openssl enc -aes-256-ctr -iter 1 -pass env:STATUS_KEY -a -A
