#!/usr/bin/env bash
# Stage 2: train the universal background model.
. "$(dirname "$0")/common.sh"

has ivectors || exit 0

refresh ubm bin/train-ubm --conf=ubm --jobs scp:@feats/train scp:@vad/train @ubm
