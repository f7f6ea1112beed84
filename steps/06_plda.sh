#!/usr/bin/env bash
# Stage 6: train each system's PLDA, and note whether normalising its scores pays.
. "$(dirname "$0")/common.sh"

if [ -n "$parts" ] || [ ! -d "$data/backend" ]; then exit; fi

for system in $systems; do
  refresh train-plda --config="$conf/plda.conf" --transform="$exp/$system/transform.mat" \
    --choose-score-norm=true --utt2session="$data/backend/utt2session" \
    "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" "$exp/$system/plda"
done
