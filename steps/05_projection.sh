#!/usr/bin/env bash
# Stage 5: learn each system's projection.
. "$(dirname "$0")/common.sh"

if has parts; then exit; fi

for system in $systems; do
  refresh "$system-transform" bin/train-projection --system="$system" --plugins=@plugins --conf="@system/$system" --jobs \
    --utt2session=@data/backend/utt2session scp:@vectors/backend @backend_speakers "@transform/$system"
done
