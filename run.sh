#!/usr/bin/env bash
# The recipe: each numbered script in steps/, in order, skipping work that is fresh. See ./run.sh --help.
set -euo pipefail
. "$(dirname "$0")/path.sh"

exec "$SVDA_PYTHON" -P -m svda.experiment "$@"
