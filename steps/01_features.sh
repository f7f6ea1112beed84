#!/usr/bin/env bash
# Stage 1: compute MFCCs and find the speech. For calibration, also hold some training speakers out.
. "$(dirname "$0")/common.sh"

for set in $sets; do
  if has "$set/wav.scp"; then
    refresh "features-$set" bin/compute-mfcc --conf=audio,mfcc,vad --jobs --segments="@segments/$set" \
      "scp:@data/$set/wav.scp" "ark,scp:@feats/$set" "ark,scp:@vad/$set"
  elif ! has "$set/vad.scp"; then
    refresh "features-$set" bin/compute-vad --conf=mfcc,vad "scp:@feats/$set" "ark,scp:@vad/$set"
  fi
done

if has calibration && ! has parts; then
  refresh held-out-data bin/hold-out-speakers --conf=hold-out --features=@features @source @held_out_data
fi
