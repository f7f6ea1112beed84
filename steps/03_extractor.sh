#!/usr/bin/env bash
# Stage 3: align the training frames, and train the total-variability model.
. "$(dirname "$0")/common.sh"

has ivectors || exit 0

if has alignments; then
  refresh alignments-train bin/align-frames --conf=align --jobs \
    @ubm scp:@feats/train scp:@vad/train ark,scp:@alignments/train
  refresh extractor bin/train-tv --conf=tv --jobs --alignments=scp:@alignments/train \
    @ubm scp:@feats/train scp:@vad/train @extractor
else
  # The statistics are at hand, so the training set's i-vectors are made here too.
  refresh extractor bin/train-tv --conf=align,tv --jobs \
    @ubm scp:@feats/train scp:@vad/train @extractor ark,scp:@vectors/train
fi
