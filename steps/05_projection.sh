#!/usr/bin/env bash
# Stage 5: learn each system's projection. Its conf is lda.conf, svda.conf or the like, with any --dim.
. "$(dirname "$0")/common.sh"

if [ -n "$parts" ] || [ ! -d "$data/backend" ]; then exit; fi

for system in $systems; do
  refresh train-projection --system="$system" --plugins="$plugins" --config="$conf/$system/projection.conf" \
    "${jobs[@]}" --utt2session="$data/backend/utt2session" \
    "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" "$exp/$system/transform.mat"
done
