#!/usr/bin/env bash
# Stage 2: train the universal background model.
. "$(dirname "$0")/common.sh"

[ "$embedder" = ivector ] || exit 0

refresh train-ubm --config="$conf/ubm.conf" "${jobs[@]}" \
  "scp:$features/train.feats.scp" "scp:$features/train.vad.scp" "$exp/ubm/final.ubm"
