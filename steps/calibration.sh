#!/usr/bin/env bash
# For --calibrate and --fuse: learn from held-out speakers' scores, and turn the raw scores into likelihood ratios.
. "$(dirname "$0")/common.sh"

experiments=()
for part in $parts; do experiments+=("$exp/parts/$part"); done

if [ -z "$parts" ]; then
  # The same experiment without the speakers that stage 1 held out. A network's vectors come with that data.
  experiments=("$exp")
  case $embedder in network | "") embedder=ivector ;; esac
  held_out=(bash "$SVDA_ROOT/run.sh" --exp="$exp/held-out" --data="$exp/held-out-data" --conf="$conf"
    --network= --embedder="$embedder" --projection="$projections" --plugins="$plugins" --dim="$dim"
    --backend-gender="$backend_gender" --keep-alignments="$keep_alignments" --nj="$nj" --cmd="$cmd")
  if [ "$SVDA_MODE" = force ] && [ "$stage" -gt 0 ]; then
    "${held_out[@]}" --stop-stage=$((stage - 1)) # it may not have come as far as this experiment
  fi
  if [ "$SVDA_MODE" = check ]; then stage=auto; fi
  "${held_out[@]}" --stage="$stage" --stop-stage=7 ||
    fail "that was the run for calibration, which lacks the speakers that hold-out.conf takes out."
fi

refresh list-seconds "$exp" "$exp/seconds"

for system in $systems; do
  scores=()
  for one in "${experiments[@]}"; do scores+=("$one/held-out/${system#fused-}/scores/trials.full"); done
  refresh train-calibration --config="$conf/calibration.conf" --seconds="$exp/seconds/backend" \
    "${experiments[0]}/held-out/data/test/trials" "${scores[@]}" "$exp/$system/calibration"

  for trials in "$data"/test/trials*; do
    for duration in full $durations; do
      name=${trials##*/}.$duration scores=()
      for one in "${experiments[@]}"; do scores+=("$one/${system#fused-}/raw-scores/$name"); done
      refresh apply-calibration --seconds="$exp/seconds/test" --enroll-seconds="$exp/seconds/enroll" \
        --max-speech="${duration/full/0}" "$exp/$system/calibration" "${scores[@]}" "$exp/$system/scores/$name"
    done
  done
done
