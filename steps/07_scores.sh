#!/usr/bin/env bash
# Stage 7: score every trial list at every duration. Then sweep other dimensions and costs, and calibrate, if asked.
. "$(dirname "$0")/common.sh"

plda=plda domain='' transform='' scores=scores
if [ -d "$data/adapt" ]; then plda=adapted-plda domain=scp:$vectors/adapt.scp; fi
if [ "$calibrate" = true ]; then scores=raw-scores; fi
common=("${jobs[@]}" --plugins="$plugins" --utt2spk="$data/enroll/utt2spk")
if [ -n "$embedder" ]; then common+=(--check-scale=false); fi # vectors that are all made here are all made alike
if [ -d "$data/cohort" ]; then common+=(--cohort="scp:$vectors/cohort.scp" --cohort-list="$data/cohort/utt2spk"); fi

for system in $systems; do
  [ -z "$parts" ] || break
  # A run for calibration normalises its scores as the experiment that it calibrates does.
  scoring=(--config="$conf/$system/score.conf" "${common[@]}" --norm-like="${parent:-$exp}/$system/plda")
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
      refresh score "${scoring[@]}" --transform="$transform" --contrasts="$contrasts" \
        --unadapted="$exp/$system/plda" "$exp/$system/$plda" "scp:$vectors/enroll.scp" "scp:$tests" "$trials" \
        "$exp/$system/$scores/$name"
    done
  done
  if [ "$sweep" = true ] && [ -d "$data/backend" ]; then
    refresh sweep-projections --systems="$system" --dims="$sweep_dims" --costs="$sweep_costs" \
      --config="$conf/$system/projection.conf" --plda-config="$conf/plda.conf" --config="$conf/adapt.conf" \
      "${scoring[@]}" --durations="$durations" --adapt-to="$domain" \
      "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" \
      "scp:$vectors/enroll.scp" "scp:$vectors/test.scp" "$data/test" "$exp/$system/sweep"
  fi
done

if [ "$calibrate" = true ]; then bash "$SVDA_ROOT/steps/calibration.sh"; fi
