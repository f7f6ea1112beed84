#!/usr/bin/env bash
# Stage 4: extract i-vectors. One alignment of the tests serves every duration.
. "$(dirname "$0")/common.sh"

extract() { # SET NAME SECONDS
  refresh "ivectors-$2" bin/extract-ivectors --conf=ivectors --jobs --max-speech="$3" \
    --alignments="scp:$exp/alignments/$1.scp" "$exp/ubm/final.ubm" "$exp/extractor/final.ie" \
    "$(feats "$1")" "$(vad "$1")" "$(output "ivectors/$2")"
}

if [ -e "$data/test/embeddings.scp" ] && [ -n "$durations" ]; then
  echo "run.sh: error: --durations cuts audio or features, and this data has only embeddings. Leave it out." >&2
  exit 1
fi
[ -n "$sets" ] || exit 0
for set in $sets; do
  if [ "$set" != train ]; then align "$set"; fi
  # With a back-end set of its own, nothing needs the training set's i-vectors.
  if [ "$set" != train ] || [ "$(owner backend)" = train ]; then extract "$set" "$set" 0; fi
done
for seconds in $durations; do
  extract test "test-${seconds}s" "$seconds"
done
