#!/bin/bash
# demo.sh FOLDER [DEVICE]: compiles the digit classifier for a Cortex-A53, then runs, verifies and benchmarks it.
set -euo pipefail
here=$(dirname "$0") folder=$1 device=${2:-vm:cortex-a53}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show crossnn build "$here/digits.crossnn" --cpu cortex-a53 -o "$folder"
show crossnn run "$folder" --device "$device" --input "$here/seven.png" --scale 1/255 --labels "$here/labels.txt" --top 3
show crossnn verify "$folder" --device "$device" --samples 8
show crossnn bench "$folder" --device "$device" --seconds 1 --html "$folder/bench.html"
printf '\nThe libraries, their source and the report bench.html are in %s.\n' "$folder"
