#!/usr/bin/env bash
# Stage 6: train each system's PLDA, and note whether normalising its scores pays.
. "$(dirname "$0")/common.sh"

if [ -n "$parts" ] || [ ! -d "$data/backend" ]; then exit; fi
choice=(--choose-score-norm=true)
if [ -d "$data/cohort" ]; then
  choice+=(--cohort="scp:$vectors/cohort.scp" --cohort-list="$data/cohort/utt2spk" --cohort-means=true)
fi

for system in $systems; do
  refresh train-plda --config="$conf/plda.conf" --transform="$exp/$system/transform.mat" \
    "${choice[@]}" --utt2session="$data/backend/utt2session" \
    "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" "$exp/$system/plda"
done
