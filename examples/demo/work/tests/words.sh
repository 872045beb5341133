#!/bin/sh
test "$(sh words.sh sample.txt)" = 5
