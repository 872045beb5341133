#!/bin/sh
tr '[:upper:]' '[:lower:]' < "$1" | tr -s ' ' '\n' | sort -u | grep -c .
