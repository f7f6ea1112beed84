# shellcheck shell=bash
# Source this to put the executables on PATH. It uses $SVDA_PYTHON if that is set, and otherwise builds .venv once.

SVDA_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" >/dev/null && pwd -P)

svda_build_environment() {
  local python probe
  for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
    [ -n "$python" ] && "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
  done
  if [ -z "$python" ]; then
    echo "path.sh: error: svda needs Python 3.11 or later. Install it, and run this again." >&2
    return 1
  fi
  probe=$(mktemp)
  # CXX may hold flags as well as a name.
  if ! printf '#include <omp.h>\nint main() {}\n' | sh -c "${CXX:-c++}"' -fopenmp -x c++ -o "$0" -' "$probe" 2>/dev/null; then
    echo "path.sh: error: libsvm needs a C++ compiler with OpenMP. Debian or Ubuntu: apt install g++ python3-dev" \
      "python3-venv. Fedora: dnf install gcc-c++ python3-devel. macOS: brew install gcc, then set CC and CXX to it." >&2
    rm -f "$probe"
    return 1
  fi
  rm -f "$probe"
  echo "Building the Python environment in $SVDA_ROOT/.venv. This happens once, and takes a minute or two." >&2
  "$python" -m venv --clear "$SVDA_ROOT/.venv" &&
    (cd "$SVDA_ROOT" && .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test]') >&2 &&
    svda_requirements >"$SVDA_ROOT/.venv/built-for"
}

svda_requirements() { echo "$SVDA_ROOT" && cat "$SVDA_ROOT/pyproject.toml"; }

# A launcher may pass only PATH to its jobs, which then source this file. They go on with the Python that is there.
if [ -z "${SVDA_PYTHON:-}" ] && { [ -n "${SVDA_JOB:-}" ] || [[ :$PATH: == *":$SVDA_ROOT/bin:"* ]]; } &&
  python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("libsvm"))' 2>/dev/null; then
  SVDA_PYTHON=$(command -v python3)
fi

if [ -z "${SVDA_PYTHON:-}" ] || [ "$SVDA_PYTHON" = "$SVDA_ROOT/.venv/bin/python" ]; then
  svda_requirements | cmp -s - "$SVDA_ROOT/.venv/built-for" || svda_build_environment || return 1
  SVDA_PYTHON=$SVDA_ROOT/.venv/bin/python
elif ! command -v "$SVDA_PYTHON" >/dev/null; then
  echo "path.sh: error: SVDA_PYTHON=$SVDA_PYTHON cannot be run. Correct it, or unset it." >&2
  return 1
elif [ -d "$SVDA_ROOT/svda" ]; then
  # Someone else's Python has the dependencies, but not this checkout's package.
  export PYTHONPATH=$SVDA_ROOT${PYTHONPATH:+:$PYTHONPATH}
  svda() { "$SVDA_PYTHON" -P -m svda "$@"; }
fi
PATH=$SVDA_ROOT/bin:$(dirname "$(command -v "$SVDA_PYTHON")"):$PATH
export SVDA_ROOT SVDA_PYTHON PATH

# refresh COMMAND ARGUMENT...: run any executable, unless a run of the recipe finds its files up to date.
refresh() { "$SVDA_PYTHON" -P -m svda.experiment.refresh "$@"; }
