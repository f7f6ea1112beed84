#!/usr/bin/env bash
# Stage 6: train each system's PLDA, and adapt it if the data has a set for that.
. "$(dirname "$0")/common.sh"

for system in $trained; do
  transform=--transform=$exp/$system/transform.mat
  refresh "$system-plda" bin/train-plda --conf=plda "$transform" --utt2session="$data/backend/utt2session" \
    "$(ivectors backend)" "$backend_utt2spk" "$exp/$system/plda"
  if [ "$plda" != plda ]; then
    refresh "$system-$plda" bin/adapt-plda --conf=adapt "$transform" \
      "$exp/$system/plda" "$(ivectors adapt)" "$exp/$system/$plda"
  fi
done
