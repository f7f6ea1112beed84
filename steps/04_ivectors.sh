#!/usr/bin/env bash
# Stage 4: extract i-vectors. One alignment of the tests serves every duration.
. "$(dirname "$0")/common.sh"

has ivectors || exit 0

for set in $sets; do
  if [ "$set" != train ]; then
    refresh "alignments-$set" bin/align-frames --conf=align --jobs \
      @ubm "scp:@feats/$set" "scp:@vad/$set" "ark,scp:@alignments/$set"
  elif has backend/own; then
    continue # nothing needs the training set's i-vectors
  fi
  refresh "ivectors-$set" bin/extract-ivectors --conf=ivectors --jobs --max-speech=0 \
    --alignments="scp:@alignments/$set" @ubm @extractor "scp:@feats/$set" "scp:@vad/$set" "ark,scp:@vectors/$set"
done

for seconds in $durations; do
  refresh "ivectors-test-${seconds}s" bin/extract-ivectors --conf=ivectors --jobs --max-speech="$seconds" \
    --alignments=scp:@alignments/test @ubm @extractor scp:@feats/test scp:@vad/test "ark,scp:@vectors/test/$seconds"
done
