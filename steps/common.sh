# shellcheck shell=bash
# Sourced by every step. A step that is run alone takes run.sh's options, and reruns just itself.
set -euo pipefail

step=$(basename "$0" .sh)
if [ "${SVDA_STEP:-}" != "$step" ]; then
  exec bash "$(dirname "$0")/../run.sh" "$@" --stage "${step:1:1}" --stop-stage "${step:1:1}"
fi

# refresh NAME TOOL ARGUMENT...: run a tool unless its outputs are fresh.
# @plda/lda and the like are the paths in svda/experiment/layout.py. The step's log shows each command in full.
refresh() { "$SVDA_PYTHON" -P -m svda.experiment.refresh "$@"; }

# has TRAIT: test something about the experiment. svda/experiment/variables.py sets these, and the lists to loop over.
has() { [[ " $traits " == *" $1 "* ]]; }
