#!/usr/bin/env bash
# Stage 8: measure the error rates and write the report.
. "$(dirname "$0")/common.sh"

# Systems from earlier runs are listed too, for as long as they are fresh. Inner experiments are not checked for them.
if [ "$svda_calibrate" = true ]; then svda_known_systems=; fi
for system in $svda_known_systems; do
  if [ -d "$exp/$system" ] && [[ " $systems " != *" $system "* ]]; then
    reason=$(
      export svda_systems=$system svda_projection=one svda_sweep_dims='' svda_sweep_costs=''
      why_stale "$SVDA_ROOT"/steps/0[567]_*.sh 2>/dev/null
    ) || continue
    if [ -z "$reason" ]; then systems="$systems $system"; fi
  fi
done

sweep=false
if has_sweep; then sweep=true; fi
refresh results bin/make-report --conf=results --systems="${systems// /,}" --durations="$svda_durations" \
  --sweep="$sweep" --backend-gender="$svda_backend_gender" --calibrated="$svda_calibrate" --parts="$svda_fuse" "$exp"
