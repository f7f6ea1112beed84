#!/usr/bin/env bash
# Stage 7: score every trial list at every duration, calibrate or fuse if asked, and score other dimensions and costs.
. "$(dirname "$0")/common.sh"

for system in $systems; do
  if has calibration; then
    refresh "$system-calibration" bin/train-calibration --conf=calibration \
      @held_out_trials "@held_out_scores/$system" "@calibration/$system"
  fi
  for list in $lists; do
    for duration in full $durations; do
      if ! has parts; then
        refresh "$system-$list.$duration" bin/score --conf="@scoring/$system" --jobs --transform="@transform/$system" \
          --cohort=scp:@vectors/backend --cohort-list=@backend_speakers --utt2spk=@data/enroll/utt2spk \
          "@plda/$system" scp:@vectors/enroll "scp:@vectors/test/$duration" "@data/test/$list" \
          "@raw_scores/$system/$list/$duration"
      fi
      if has calibration; then
        refresh "$system-llrs-$list.$duration" bin/apply-calibration "@calibration/$system" \
          "@part_scores/$system/$list/$duration" "@scores/$system/$list/$duration"
      fi
    done
  done
done

if has sweep; then
  domain=
  if has adaptation; then domain=scp:@vectors/adapt; fi
  refresh sweep bin/sweep-projections --conf=@system,nda,svda,plda,adapt,@scoring --jobs --plugins=@plugins \
    --systems="${systems// /,}" --dims=@sweep_dims --costs=@sweep_costs --adapt-to="$domain" \
    --utt2spk=@data/enroll/utt2spk --utt2session=@data/backend/utt2session \
    --cohort=scp:@vectors/backend --cohort-list=@backend_speakers \
    scp:@vectors/backend @backend_speakers scp:@vectors/enroll scp:@vectors/test @data/test @sweep
fi
