#!/usr/bin/env bash
# Stage 7: score every trial list at every duration, and any other dimensions and costs.
. "$(dirname "$0")/common.sh"

for system in $systems; do
  for trials in "$data"/test/trials*; do
    for duration in full $durations; do
      tests=scp:$exp/ivectors/test-${duration}s.scp
      if [ "$duration" = full ]; then tests=$(ivectors test); fi
      name=${trials##*/}.$duration
      refresh "$system-$name" bin/score --conf=score --jobs --transform="$exp/$system/transform.mat" \
        --utt2spk="$data/enroll/utt2spk" "$exp/$system/plda" "$(ivectors enroll)" "$tests" "$trials" \
        "$exp/$system/scores/$name"
    done
  done
done

if has_sweep; then
  refresh sweep bin/sweep-projections --conf=svda --conf=plda --conf=score --jobs --systems="${systems// /,}" \
    --dims="$svda_sweep_dims" --costs="$svda_sweep_costs" --utt2spk="$data/enroll/utt2spk" \
    "$(ivectors backend)" "$backend_utt2spk" "$(ivectors enroll)" "$(ivectors test)" "$data/test" "$exp/sweep"
fi
