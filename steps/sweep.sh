#!/usr/bin/env bash
# sweep.sh SYSTEM SCORE_OPTION...: score one system at other dimensions and costs.
. "$(dirname "$0")/common.sh"

system=$1 domain=
shift
if [ -d "$data/adapt" ]; then domain=scp:$vectors/adapt.scp; fi

refresh sweep-projections --systems="$system" --dims="$sweep_dims" --costs="$sweep_costs" --durations="$durations" \
  --config="$conf/$system/projection.conf" --plda-config="$conf/plda.conf" --config="$conf/adapt.conf" \
  --adapt-to="$domain" "$@" "scp:$vectors/backend.scp" "$data/backend/utt2spk.$backend_gender" \
  "scp:$vectors/enroll.scp" "scp:$vectors/test.scp" "$data/test" "$exp/$system/sweep"
