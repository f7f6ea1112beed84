#!/usr/bin/env bash
# Stage 6: train each system's PLDA, and adapt it if the data has a set for that.
. "$(dirname "$0")/common.sh"

if has parts; then exit; fi

for system in $systems; do
  refresh "$system-plda" bin/train-plda --conf=plda --transform="@transform/$system" \
    --utt2session=@data/backend/utt2session scp:@vectors/backend @backend_speakers "@trained_plda/$system"
  if has adaptation; then
    refresh "$system-adapted-plda" bin/adapt-plda --conf=adapt --transform="@transform/$system" \
      "@trained_plda/$system" scp:@vectors/adapt "@plda/$system"
  fi
done
