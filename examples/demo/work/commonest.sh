#!/bin/sh
tr '[:upper:]' '[:lower:]' < "$1" | tr -s ' ' '\n' | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }'
