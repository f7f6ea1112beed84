#!/usr/bin/env bash
# The recipe: each numbered script in steps/, in order. See ./run.sh --help, and docs/recipe.md.
set -euo pipefail
. "$(dirname "$0")/path.sh"

# configure locks the experiment, writes the settings to $exp/conf/*.conf and $exp/env.sh, and starts this script again.
[ "${SVDA_CONFIGURED:-}" = "$PPID" ] || exec "$SVDA_PYTHON" -P -m svda.experiment.configure "$0" "$@"
. "$SVDA_EXP/env.sh"
export exp
export -f refresh

for step in "$SVDA_ROOT"/steps/[0-9]*.sh; do
  name=$(basename "$step" .sh)
  [[ $name == [0-9][0-9]* ]] || { echo "run.sh: error: $step needs two digits, as in 09_mine.sh." >&2 && exit 1; }
  number=$((10#${name:0:2}))
  [ "$number" -le "$stop_stage" ] || break

  if [ "$stage" = auto ]; then
    mode=update
  elif [ "$number" -ge "$stage" ]; then
    mode=force
  else
    mode=check # the later stages need this one's files, so refresh stops the run if they are stale
    grep -q '^[^#]*refresh ' "$step" || continue
  fi

  [ "$mode" = check ] || echo "== ${inner:+[$inner] }Stage $number: ${name#*_}" >&2
  SVDA_STEP=$name SVDA_MODE=$mode bash "$step" || {
    status=$?
    [ "$mode" = check ] || echo "run.sh: stage $number stopped. Its log is $exp/log/$name.log" >&2
    exit "$status"
  }
done

if [ "$stop_stage" -ge 8 ] && [ -z "$inner" ] && [ -f "$exp/results.txt" ]; then
  cat "$exp/results.txt"
  echo "The report is $exp/report.html"
  if [[ $projections != *,* ]] && [ -d "$data/backend" ]; then
    if [ "$projections" = lda ]; then other=svda; else other=lda; fi
    printf 'To swap the projection: %s --exp %q --projection %s\n' "${SVDA_COMMAND:-$0}" "${exp#"$PWD"/}" "$other"
  fi
fi
