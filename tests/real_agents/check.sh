#!/bin/sh
# Tests each of the project's scripts that exists so far.
set -eu
sample=$(mktemp)
trap 'rm -f "$sample"' EXIT
echo 'The cat saw the dog' > "$sample"

expect() {
    [ -f "$1" ] || return 0
    found=$(sh "$1" "$sample")
    [ "$found" = "$2" ] || { echo "FAIL: $1 printed $found, not $2"; exit 1; }
    echo "ok $1"
}

expect words.sh 5
expect distinct.sh 4
expect commonest.sh the
