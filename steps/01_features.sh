#!/usr/bin/env bash
# Stage 1: compute MFCCs and the VAD. For calibration, also hold some training speakers out.
. "$(dirname "$0")/common.sh"

for set in $sets; do
  if [ -e "$data/$set/wav.scp" ]; then
    segments=
    if [ -e "$data/$set/segments" ]; then segments=$data/$set/segments; fi
    refresh "features-$set" bin/compute-mfcc --conf=audio --conf=mfcc --conf=vad --jobs --segments="$segments" \
      "scp:$data/$set/wav.scp" "$(output "features/$set.feats")" "$(output "features/$set.vad")"
  elif [ ! -e "$data/$set/vad.scp" ]; then
    refresh "features-$set" bin/compute-vad --conf=vad "$(feats "$set")" "$(output "features/$set.vad")"
  fi
done

if [ "$svda_calibrate" = true ] && [ -z "$svda_parts" ]; then
  refresh held-out-data bin/hold-out-speakers --conf=hold-out --features="$exp/features" \
    "${svda_data:-$exp/corpus}" "$exp/held-out-data"
fi
