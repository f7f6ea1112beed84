#!/usr/bin/env bash
# Stage 3: align the training frames, and train the total-variability model.
. "$(dirname "$0")/common.sh"

[ "$embedder" = ivector ] || exit 0

if [ "$keep_alignments" = true ]; then
  refresh align-frames --config="$conf/align.conf" "${jobs[@]}" \
    "$exp/ubm/final.ubm" "scp:$features/train.feats.scp" "scp:$features/train.vad.scp" \
    "ark,scp:$exp/alignments/train.ark,$exp/alignments/train.scp"
  refresh train-tv --config="$conf/tv.conf" "${jobs[@]}" --alignments="scp:$exp/alignments/train.scp" \
    "$exp/ubm/final.ubm" "scp:$features/train.feats.scp" "scp:$features/train.vad.scp" "$exp/extractor/final.ie"
else
  # The statistics are at hand, so the training set's i-vectors are made here too.
  refresh train-tv --config="$conf/align.conf" --config="$conf/tv.conf" "${jobs[@]}" \
    "$exp/ubm/final.ubm" "scp:$features/train.feats.scp" "scp:$features/train.vad.scp" "$exp/extractor/final.ie" \
    "ark,scp:$vectors/train.ark,$vectors/train.scp"
fi
