#!/bin/sh
# Starts the real bridge, and replaces the URL in its ready line with that of the test proxy.
set -eu

export -p >"$PROXY_DIRECTORY/environment"
"$REAL_BRIDGE/bin/node" "$REAL_BRIDGE/dist/bin/cursor-sdk-bridge.js" "$@" 2>&1 >/dev/null |
    while IFS= read -r line; do
        case $line in
        "cursor-sdk-bridge ready "*) printf '%s\n' "${line#* ready }" >"$PROXY_DIRECTORY/ready" ;;
        esac
        printf '%s\n' "$line" | sed "s|\"url\":\"[^\"]*\"|\"url\":\"$TEST_PROXY_URL\"|" >&2
    done
