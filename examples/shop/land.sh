#!/bin/bash
# Delivers one day's files, as a log collector would: land.sh YYYY-MM-DD
set -e
day=${1:?usage: land.sh YYYY-MM-DD}

for source in events customers; do
    hadoop fs -mkdir -p "/landing/${day//-/}/$source"
    hadoop fs -put -f "$(dirname "$0")/data/$day/$source.json" "/landing/${day//-/}/$source"
done
