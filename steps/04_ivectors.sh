#!/usr/bin/env bash
# Stage 4: extract i-vectors, of each set and of the tests at each duration. It ends with $vectors/SET.scp for each set.
. "$(dirname "$0")/common.sh"

[ -z "$parts" ] || exit 0

for set in $sets; do
  if [ ! -d "$data/$set" ] || ! is_needed "$set"; then continue; fi

  if [ -f "$data/$set/part-of" ]; then # as the back end's set often is of the training set
    copy "$vectors/$(cat "$data/$set/part-of").scp" "$vectors/$set.scp"

  elif [ -f "$data/$set/embeddings.scp" ]; then
    copy "$data/$set/embeddings.scp" "$vectors/$set.scp"

  elif [ "$embedder" = ivector ]; then
    speech=("scp:$features/$set.feats.scp" "scp:$features/$set.vad.scp")
    aligning=--config=$conf/align.conf
    if [ "$keep_alignments" = true ]; then
      aligning=--alignments=scp:$exp/alignments/$set.scp
      [ "$set" = train ] || refresh align-frames --config="$conf/align.conf" "${jobs[@]}" \
        "$exp/ubm/final.ubm" "${speech[@]}" "ark,scp:$exp/alignments/$set.ark,$exp/alignments/$set.scp"
    elif [ "$set" = train ]; then
      continue # stage 3 has made them
    fi
    refresh extract-ivectors --config="$conf/ivectors.conf" "$aligning" "${jobs[@]}" --max-speech=0 \
      "$exp/ubm/final.ubm" "$exp/extractor/final.ie" "${speech[@]}" "ark,scp:$vectors/$set.ark,$vectors/$set.scp"
    [ "$set" = test ] || continue
    for seconds in $durations; do
      refresh extract-ivectors --config="$conf/ivectors.conf" "$aligning" "${jobs[@]}" --max-speech="$seconds" \
        "$exp/ubm/final.ubm" "$exp/extractor/final.ie" "${speech[@]}" \
        "ark,scp:$vectors/test-${seconds}s.ark,$vectors/test-${seconds}s.scp"
    done

  elif [ "$embedder" != network ]; then # a kind of your own; see docs/recipe.md
    [ -z "$durations" ] || fail "--durations needs i-vectors or a network. Leave it out."
    segments=
    if [ -f "$data/$set/segments" ]; then segments=$data/$set/segments; fi
    refresh embed-audio --embedder="$embedder" --embedder-conf="$conf/$embedder.conf" --config="$conf/audio.conf" \
      "${jobs[@]}" --segments="$segments" "$exp/embedder" "scp:$data/$set/wav.scp" \
      "ark,scp:$vectors/$set.ark,$vectors/$set.scp" "ark,scp:$vectors/$set.seconds.ark,$vectors/$set.seconds.scp"
  fi
done
