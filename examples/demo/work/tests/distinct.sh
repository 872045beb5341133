#!/bin/sh
test "$(sh distinct.sh sample.txt)" = 4
