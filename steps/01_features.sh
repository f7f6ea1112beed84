#!/usr/bin/env bash
# Stage 1: find the speech, and compute its MFCCs or a network's vectors. For calibration, hold some speakers out.
# In a fusion, `refresh` makes the features of all the parts from one reading of the audio.
. "$(dirname "$0")/common.sh"

embed() { # SET DURATION SECONDS
  refresh "embeddings-$1.$2" bin/extract-embeddings --conf=audio,vad,network --jobs --max-speech="$3" \
    --segments="@segments/$1" @network_file "scp:@data/$1/wav.scp" "ark,scp:@vectors/$1/$2" "${@:4}"
}

for set in $sets; do
  if has network; then
    if [ "$set" != train ] || ! has backend/own; then embed "$set" full 0 "ark,scp:@seconds/$set"; fi
  elif has "$set/wav.scp"; then
    refresh "features-$set" bin/compute-mfcc --conf=audio,mfcc,vad,features --jobs --segments="@segments/$set" \
      "scp:@data/$set/wav.scp" "ark,scp:@feats/$set" "ark,scp:@vad/$set"
  elif ! has "$set/vad.scp"; then
    refresh "features-$set" bin/compute-vad --conf=mfcc,vad "scp:@feats/$set" "ark,scp:@vad/$set"
  fi
done

stored=--features=@features
if has network; then
  stored=--embeddings=@vectors_folder
  for seconds in $durations; do embed test "$seconds" "$seconds"; done
fi
if has calibration && ! has parts; then
  refresh held-out-data bin/hold-out-speakers --conf=hold-out "$stored" @source @held_out_data
fi
