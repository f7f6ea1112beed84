#!/usr/bin/env bash
# Run the tests, building the environment first if need be. Arguments go to pytest.
set -euo pipefail
. "$(dirname "$0")/path.sh"
cd "$SVDA_ROOT"
if [ "$SVDA_PYTHON" = "$SVDA_ROOT/.venv/bin/python" ]; then
  svda_packages test | svda_pip install --prefer-binary --requirement /dev/stdin
fi
exec "$SVDA_PYTHON" -m pytest --numprocesses=2 "$@"
