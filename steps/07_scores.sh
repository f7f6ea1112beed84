#!/usr/bin/env bash
# Stage 7: score every trial list at every duration. Adapt before, and sweep and calibrate after, where that is asked.
. "$(dirname "$0")/common.sh"

plda=plda transform='' scores=scores
if [ "$calibrate" = true ]; then scores=raw-scores; fi
if [ -z "$parts" ] && [ -d "$data/adapt" ] && [ -d "$data/backend" ]; then
  bash "$SVDA_ROOT/steps/adaptation.sh"
  plda=adapted-plda
fi
common=("${jobs[@]}" --plugins="$plugins" --utt2spk="$data/enroll/utt2spk")
if [ -n "$embedder" ]; then common+=(--check-scale=false); fi # vectors that are all made here are all made alike
if [ -d "$data/cohort" ]; then
  common+=(--cohort="scp:$vectors/cohort.scp" --cohort-list="$data/cohort/utt2spk" --cohort-means=true)
fi

for system in $systems; do
  [ -z "$parts" ] || break
  # A run for calibration normalises its scores as the experiment that it calibrates does.
  scoring=(--config="$conf/$system/score.conf" "${common[@]}" --norm-like="${parent:-$exp}/$system/$plda")
  if [ -d "$data/backend" ]; then # the cosine can do without
    scoring+=(--train="scp:$vectors/backend.scp" --train-utt2spk="$data/backend/utt2spk.$backend_gender"
      --utt2session="$data/backend/utt2session")
    transform=$exp/$system/transform.mat
  fi
  for trials in "$data"/test/trials*; do
    for duration in full $durations; do
      name=${trials##*/}.$duration tests=$vectors/test-${duration}s.scp contrasts=
      if [ "$duration" = full ]; then tests=$vectors/test.scp; fi
      if [ "$duration" = full ] && [ -z "$inner" ]; then contrasts=$exp/$system/contrasts/$name; fi
      refresh score "${scoring[@]}" --transform="$transform" --contrasts="$contrasts" --unadapted="$exp/$system/plda" \
        "$exp/$system/$plda" "scp:$vectors/enroll.scp" "scp:$tests" "$trials" "$exp/$system/$scores/$name"
    done
  done
  if [ "$sweep" = true ] && [ -n "$transform" ]; then bash "$SVDA_ROOT/steps/sweep.sh" "$system" "${scoring[@]}"; fi
done

if [ "$calibrate" = true ]; then bash "$SVDA_ROOT/steps/calibration.sh"; fi
