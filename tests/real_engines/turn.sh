#!/bin/sh
# Runs at the start of each turn of the fake agent. It logs the turn, and waits while its phase has a barrier.
directory=$(dirname "$0")
task=$(sed -n 's/^# Task ID: //p' current-handover-prompt.md)
# If the implementation's file were lost, the log would have a second `implement`.
phase=implement
test -e "task-$task.txt" && phase=update
echo "$task:$phase $(hostname)" >>"$directory/turns.log"
while test -e "$directory/$phase.barrier"; do sleep 0.1; done
