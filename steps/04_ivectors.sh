#!/usr/bin/env bash
# Stage 4: extract i-vectors, of each set and of the tests at each duration.
. "$(dirname "$0")/common.sh"

has ivectors || exit 0

extract() { # NAME SET SECONDS OUTPUT
  local aligning=("--conf=align,ivectors")
  if has alignments; then aligning=(--conf=ivectors --alignments="scp:@alignments/$2"); fi
  refresh "ivectors-$1" bin/extract-ivectors "${aligning[@]}" --jobs --max-speech="$3" \
    @ubm @extractor "scp:@feats/$2" "scp:@vad/$2" "ark,scp:$4"
}

for set in $sets; do
  if [ "$set" = train ]; then
    if has backend/own || ! has alignments; then continue; fi # not needed, or made in stage 3
  elif has alignments; then
    refresh "alignments-$set" bin/align-frames --conf=align --jobs \
      @ubm "scp:@feats/$set" "scp:@vad/$set" "ark,scp:@alignments/$set"
  fi
  extract "$set" "$set" 0 "@vectors/$set"
done

for seconds in $durations; do
  extract "test-${seconds}s" test "$seconds" "@vectors/test/$seconds"
done
