# shellcheck shell=bash disable=SC2034
# Sourced by every step. It gives the variables in the experiment's env.sh, such as $exp, $conf, $data and $systems.
# `refresh COMMAND ARGUMENT...`, from path.sh, runs a command unless its files are up to date.
set -euo pipefail

# A step that is run alone takes run.sh's options, and reruns just its stage.
if [ -z "${SVDA_STEP:-}" ]; then
  number=$(basename "$0" | cut -c1-2)
  exec bash "$(dirname "$0")/../run.sh" "$@" --stage "$number" --stop-stage "$number"
fi
. "$SVDA_EXP/env.sh"

sets="train backend adapt cohort test enroll"

# The vectors may come with the data, or be left to the parts of a fusion.
if [ -n "$parts" ] || [ -f "$data/test/embeddings.scp" ]; then embedder=; fi

# is_needed SET: with a back-end set of its own, nothing needs the training set's vectors.
is_needed() { [ "$1" != train ] || [ -f "$data/backend/part-of" ]; }

# copy FROM TO: an equal file is left alone, so that interrupted work on it can resume.
copy() { cmp -s "$1" "$2" || { mkdir -p "$(dirname "$2")" && cp "$1" "$2"; }; }

fail() { echo "run.sh: error: $*" >&2 && exit 1; }
