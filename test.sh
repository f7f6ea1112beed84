#!/usr/bin/env bash
# Run the tests, building the environment first if need be. Arguments go to pytest.
set -euo pipefail
. "$(dirname "$0")/path.sh"
cd "$SVDA_ROOT"
exec "$SVDA_PYTHON" -m pytest --numprocesses=2 "$@"
