#!/bin/sh
test "$(sh commonest.sh sample.txt)" = the
