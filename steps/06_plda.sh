#!/usr/bin/env bash
# Stage 6: train each system's PLDA.
. "$(dirname "$0")/common.sh"

for system in $systems; do
  refresh "$system-plda" bin/train-plda --conf=plda --transform="$exp/$system/transform.mat" \
    "$(ivectors backend)" "$backend_utt2spk" "$exp/$system/plda"
done
