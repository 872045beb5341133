#!/bin/sh
# Runs each script in tests/.
for test in tests/*.sh; do
    [ -f "$test" ] || continue
    sh "$test" || { echo "FAIL $test"; exit 1; }
    echo "ok $test"
done
