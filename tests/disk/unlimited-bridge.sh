#!/usr/bin/env bash
# The fake bridge, without the file size limit: its own log is not under test.
ulimit -S -f hard
exec "$FAKE_BRIDGE" "$@"
