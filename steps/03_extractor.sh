#!/usr/bin/env bash
# Stage 3: align the training frames, and train the total-variability model.
. "$(dirname "$0")/common.sh"

[ -n "$sets" ] || exit 0

align train
refresh extractor bin/train-tv --conf=tv --jobs --alignments="scp:$exp/alignments/train.scp" \
  "$exp/ubm/final.ubm" "$(feats train)" "$(vad train)" "$exp/extractor/final.ie"
