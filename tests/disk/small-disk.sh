#!/bin/sh
# Usage: small-disk.sh FREE_PAGES COMMAND...
#
# Runs a command with the working directory on a disk that has that many pages free, or is read-only if
# the number is -1. Then it copies the files back. It needs a mount namespace of its own.
set -eu
free=$1
shift
project=$PWD
copy=$(mktemp -d)
cp -a . "$copy"
mount -t tmpfs tmpfs "$project"
cp -a "$copy/." "$project"
page=$(getconf PAGESIZE)
used=$(df --block-size="$page" --output=used "$project" | tail -n 1)
if [ "$free" -lt 0 ]; then
    mount -o remount,ro "$project"
else
    mount -o "remount,size=$(((used + free) * page))" "$project"
fi

code=0
(cd "$project" && exec "$@") || code=$?
rm -r "$copy"
cp -a "$project" "$copy"
umount --lazy "$project"
find "$project" -mindepth 1 -delete
cp -a "$copy/." "$project"
exit "$code"
