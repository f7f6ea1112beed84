#!/usr/bin/env bash
# The recipe: each stage in steps/, in order, skipping work that is fresh. See ./run.sh --help.
set -euo pipefail
. "$(dirname "$0")/path.sh"
. "$SVDA_ROOT/steps/freshness.sh"

settings=$(recipe settings "$@")
if [ "${settings%%:*}" = usage ]; then
  echo "$settings"
  exit
fi
while IFS= read -r setting; do export "${setting?}"; done <<<"$settings"

mkdir -p "$svda_exp/log"
exec 9>>"$svda_exp/.lock"
recipe claim

export SVDA_IN_RUN=1
for step in "$SVDA_ROOT"/steps/0[0-8]_*.sh; do
  name=$(basename "$step" .sh)
  number=${name:1:1}
  export svda_log=$svda_exp/log/$name.log
  # Inner experiments need only the data and features, and take the same range of stages.
  if [ "$number" = 2 ] && [ "$svda_calibrate" = true ]; then recipe nested; fi
  if [ "$number" -gt "$svda_stop_stage" ]; then
    break
  elif [ "$svda_stage" != auto ] && [ "$number" -lt "$svda_stage" ]; then
    reason=$(why_stale "$step")
    if [ -n "$reason" ]; then
      echo "run.sh: error: cannot start at stage $svda_stage: stage $number is missing or stale, as $reason." \
        "Run without --stage to make it again, in place of what is there." >&2
      exit 1
    fi
  elif [ "$svda_stage" = auto ] && reason=$(why_stale "$step") && [ -z "$reason" ]; then
    echo "== Stage $number: ${name:3} is up to date" >&2
  else
    if [ "$number" = "$svda_stage" ]; then recipe claim accepted; fi
    echo "== Stage $number: ${name:3}" >&2
    bash "$step" || { status=$? && echo "run.sh: stage $number stopped. Its log is $svda_log" >&2 && exit "$status"; }
  fi
done
if [ "$svda_stop_stage" = 8 ]; then
  cat "$svda_exp/results.txt"
  echo "The report is $svda_exp/report.html"
fi
