#!/usr/bin/env bash
# Stage 7: score every trial list at every duration. Then sweep other dimensions and costs, and calibrate, if asked.
. "$(dirname "$0")/common.sh"

plda=plda domain='' scores=scores
if [ -d "$data/adapt" ]; then plda=adapted-plda domain=scp:$vectors/adapt.scp; fi
if [ "$calibrate" = true ]; then scores=raw-scores; fi
scoring=("${jobs[@]}" --plugins="$plugins" --utt2spk="$data/enroll/utt2spk" --utt2session="$data/backend/utt2session")
if [ -n "$embedder" ]; then scoring+=(--check-scale=false); fi # vectors that are all made here are all made alike

for system in $systems; do
  [ -z "$parts" ] || break
  for trials in "$data"/test/trials*; do
    for duration in full $durations; do
      if [ "$duration" = full ]; then tests=$vectors/test.scp; else tests=$vectors/test-${duration}s.scp; fi
      refresh score --config="$conf/$system/score.conf" "${scoring[@]}" --transform="$exp/$system/transform.mat" \
        --train="scp:$vectors/backend.scp" --train-utt2spk="$data/backend/utt2spk.$backend_gender" \
        "$exp/$system/$plda" "scp:$vectors/enroll.scp" "scp:$tests" "$trials" \
        "$exp/$system/$scores/${trials##*/}.$duration"
    done
  done
  if [ "$sweep" = true ]; then
    refresh sweep-projections --systems="$system" --dims="$sweep_dims" --costs="$sweep_costs" \
      --config="$conf/$system/projection.conf" --plda-config="$conf/plda.conf" --config="$conf/adapt.conf" \
      --config="$conf/$system/score.conf" "${scoring[@]}" --durations="$durations" --adapt-to="$domain" \
      "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" \
      "scp:$vectors/enroll.scp" "scp:$vectors/test.scp" "$data/test" "$exp/$system/sweep"
  fi
done

if [ "$calibrate" = true ]; then bash "$SVDA_ROOT/steps/calibration.sh"; fi
