#!/usr/bin/env bash
# For --fuse: a calibrated experiment for each part, with that part's conf files. Stage 7 joins their scores.
. "$(dirname "$0")/common.sh"

each_part() { # STOP_STAGE, which for a part is 7 at most: only the fusion needs a report
  for part in $parts; do
    printf '%s\0' --exp="$exp/parts/$part" --conf="$conf/parts/$part"
  done | xargs -0 -n 2 -P "$parts_at_once" \
    bash "$SVDA_ROOT/run.sh" --data="$source" --calibrate=true --projection="$projections" --plugins="$plugins" \
    --dim="$dim" --durations="$durations" --backend-gender="$backend_gender" --keep-alignments="$keep_alignments" \
    --nj="$part_nj" --cmd="$cmd" --stage="$stage" --stop-stage=$(($1 < 7 ? $1 : 7)) || exit 1
}

# With --stage, every part's earlier stages are checked before any part is changed.
if [ "$stage" != auto ] && [ "$stage" -gt 0 ]; then each_part $((stage - 1)); fi
each_part "$stop_stage"
