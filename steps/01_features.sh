#!/usr/bin/env bash
# Stage 1: find the speech, and compute its MFCCs or a network's vectors. For calibration, hold some speakers out.
. "$(dirname "$0")/common.sh"

for set in $sets; do
  segments=
  if [ -f "$data/$set/segments" ]; then segments=$data/$set/segments; fi

  if [ "$embedder" = ivector ] && [ -f "$data/$set/wav.scp" ]; then
    refresh compute-mfcc --config="$conf/audio.conf" --config="$conf/mfcc.conf" --config="$conf/vad.conf" \
      --config="$conf/features.conf" "${jobs[@]}" --segments="$segments" "scp:$data/$set/wav.scp" \
      "ark,scp:$features/$set.feats.ark,$features/$set.feats.scp" "ark,scp:$features/$set.vad.ark,$features/$set.vad.scp"

  elif [ "$embedder" = ivector ] && [ -f "$data/$set/feats.scp" ]; then
    copy "$data/$set/feats.scp" "$features/$set.feats.scp"
    if [ -f "$data/$set/vad.scp" ]; then
      copy "$data/$set/vad.scp" "$features/$set.vad.scp"
    else
      refresh compute-vad --config="$conf/mfcc.conf" --config="$conf/vad.conf" \
        "scp:$features/$set.feats.scp" "ark,scp:$features/$set.vad.ark,$features/$set.vad.scp"
    fi

  elif [ "$embedder" = network ] && [ -f "$data/$set/wav.scp" ] && is_needed "$set"; then
    embed=(extract-embeddings --config="$conf/audio.conf" --config="$conf/vad.conf" --config="$conf/network.conf"
      "${jobs[@]}" --segments="$segments" "$exp/network/network.onnx" "scp:$data/$set/wav.scp")
    refresh "${embed[@]}" --max-speech=0 "ark,scp:$vectors/$set.ark,$vectors/$set.scp" \
      "ark,scp:$vectors/$set.seconds.ark,$vectors/$set.seconds.scp"
    [ "$set" = test ] || continue
    for seconds in $durations; do
      refresh "${embed[@]}" --max-speech="$seconds" "ark,scp:$vectors/test-${seconds}s.ark,$vectors/test-${seconds}s.scp"
    done
  fi
done

if [ -n "$parts" ]; then
  bash "$SVDA_ROOT/steps/fusion.sh"
elif [ "$calibrate" = true ]; then
  case $embedder in # what has been computed from the audio serves again
    ivector | "") stored=--features=$features ;;
    network) stored=--embeddings=$vectors ;;
    *) stored=--features= ;;
  esac
  refresh hold-out-speakers --config="$conf/hold-out.conf" "$stored" "$source" "$exp/held-out-data"
fi
