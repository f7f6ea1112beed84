#!/usr/bin/env bash
# Stage 3: align the training frames, and train the total-variability model.
. "$(dirname "$0")/common.sh"

has ivectors || exit 0

refresh alignments-train bin/align-frames --conf=align --jobs \
  @ubm scp:@feats/train scp:@vad/train ark,scp:@alignments/train
refresh extractor bin/train-tv --conf=tv --jobs --alignments=scp:@alignments/train \
  @ubm scp:@feats/train scp:@vad/train @extractor
