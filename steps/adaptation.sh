#!/usr/bin/env bash
# For data with a set named adapt: adapt each system's PLDA to it.
. "$(dirname "$0")/common.sh"

options=(--config="$conf/adapt.conf")
if [ -n "$embedder" ]; then options+=(--check-scale=false); fi

for system in $systems; do
  refresh adapt-plda "${options[@]}" --transform="$exp/$system/transform.mat" \
    "$exp/$system/plda" "scp:$vectors/adapt.scp" "$exp/$system/adapted-plda"
done
