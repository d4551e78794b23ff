#!/bin/bash
# Passes if the wanted driver answers for every NVIDIA card on the bus.
set -euo pipefail

fitted=$(lspci -n -d 10de: | awk '$2 ~ /^03/ { n++ } END { print n + 0 }') # class 03: not bridges or audio
versions=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader)
working=$(grep -cxF "$DRIVER_VERSION" <<<"$versions" || true)

echo "$working of $fitted cards run driver $DRIVER_VERSION"
((fitted > 0 && working == fitted))
