#!/usr/bin/env bash
# Stage 7: score every trial list at every duration, calibrate or fuse if asked, and score other dimensions and costs.
. "$(dirname "$0")/common.sh"

cohort=(--cohort="$(ivectors backend)" --cohort-list="$backend_utt2spk")
raw=scores
if [ "$svda_calibrate" = true ]; then raw='raw-scores'; fi

# Sets `listed` to one file from each experiment whose scores go into a system.
from_each() {
  listed=()
  for part in $svda_parts; do listed+=("$exp/parts/$part/$1"); done
  if [ -z "$svda_parts" ]; then listed=("$exp/$1"); fi
}

for system in $systems; do
  if [ "$svda_calibrate" = true ]; then
    from_each held-out/data/test/trials && trials=${listed[0]}
    from_each "held-out/${system#fused-}/scores/trials.full"
    refresh "$system-calibration" bin/train-calibration --conf=calibration "$trials" "${listed[@]}" \
      "$exp/$system/calibration"
  fi
  for trials in "$data"/test/trials*; do
    for duration in full $durations; do
      tests=scp:$exp/ivectors/test-${duration}s.scp
      if [ "$duration" = full ]; then tests=$(ivectors test); fi
      name=${trials##*/}.$duration
      if [ -z "$svda_parts" ]; then
        refresh "$system-$name" bin/score --conf=score --jobs --transform="$exp/$system/transform.mat" "${cohort[@]}" \
          --utt2spk="$data/enroll/utt2spk" "$exp/$system/$plda" "$(ivectors enroll)" "$tests" "$trials" \
          "$exp/$system/$raw/$name"
      fi
      if [ "$svda_calibrate" = true ]; then
        from_each "${system#fused-}/$raw/$name"
        refresh "$system-llrs-$name" bin/apply-calibration "$exp/$system/calibration" "${listed[@]}" \
          "$exp/$system/scores/$name"
      fi
    done
  done
done

if has_sweep; then
  domain=
  if [ "$plda" != plda ]; then domain=$(ivectors adapt); fi
  refresh sweep bin/sweep-projections --conf=nda --conf=svda --conf=plda --conf=adapt --conf=score --jobs \
    --systems="${systems// /,}" --dims="$svda_sweep_dims" --costs="$svda_sweep_costs" --adapt-to="$domain" \
    --utt2spk="$data/enroll/utt2spk" --utt2session="$data/backend/utt2session" "${cohort[@]}" \
    "$(ivectors backend)" "$backend_utt2spk" "$(ivectors enroll)" "$(ivectors test)" "$data/test" "$exp/sweep"
fi
