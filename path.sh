# shellcheck shell=bash
# Source this to put the executables on PATH. It uses $SVDA_PYTHON if that is set, and otherwise builds .venv once.

SVDA_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" >/dev/null && pwd -P)

svda_find_python() {
  local wanted python
  for wanted in '1[123]' 14; do # older Macs have no wheels for 3.14
    for python in python3 python3.13 python3.12 python3.11 python3.14; do
      "$python" --version 2>/dev/null | grep "^Python 3\.$wanted\." >/dev/null && echo "$python" && return
    done
  done
  echo "path.sh: error: svda needs Python 3.11, 3.12, 3.13 or 3.14. Install one, and run this again." >&2
  return 1
}

svda_pip() { "$SVDA_PYTHON" -m pip --quiet --disable-pip-version-check "$@"; }

# Print the packages that svda needs, or those of an extra.
svda_packages() {
  "$SVDA_PYTHON" -c 'import sys, tomllib
project = tomllib.load(sys.stdin.buffer)["project"]
print(*project["optional-dependencies"].get(sys.argv[1], project["dependencies"]), sep="\n")' "${1:-}" <"$SVDA_ROOT/pyproject.toml"
}

# uv takes seconds where pip takes a minute. It does not read pip's settings, so it is told pip's index.
svda_install_quickly() {
  local python=$1 index
  "$python" -c 'import pip' || { "$SVDA_PYTHON" -m ensurepip && python=$SVDA_PYTHON; } || return 1
  index=${PIP_INDEX_URL:-$("$python" -m pip config get global.index-url)}
  "$python" -m pip install --disable-pip-version-check --only-binary :all: --target .venv/uv uv &&
    .venv/uv/bin/uv pip install --python "$SVDA_PYTHON" ${index:+"--default-index=$index"} \
      --only-binary :all: --no-binary libsvm-official --editable . pip || return 1
  # uv leaves the bytecode to the first import, which may not be allowed to write it. An idle core does that meanwhile.
  nice -n 19 "$SVDA_PYTHON" -m compileall -qq -x /tests/ .venv/lib/python*/site-packages/{numpy,numba,scipy,} </dev/null &
}

# For a machine that lacks some wheel or a compiler. What the i-vector recipe can do without is left out if it fails.
svda_install_what_can_be() {
  "$SVDA_PYTHON" -m ensurepip >/dev/null || return 1
  svda_packages | grep -v -e onnx -e silero -e libsvm | svda_pip install --prefer-binary --requirement /dev/stdin &&
    svda_pip install --no-deps --editable . || return 1
  svda_packages | grep -e onnx -e silero | svda_pip install --only-binary :all: --requirement /dev/stdin ||
    echo "path.sh: warning: ONNX Runtime has no release for this machine, so networks and packed models will not run."
  svda_packages | grep libsvm | svda_pip install --requirement /dev/stdin ||
    echo "path.sh: warning: libsvm could not be compiled, so SVDA will not run. Install a C++ compiler, and remove .venv."
}

svda_build_environment() {
  local python SVDA_PYTHON=$SVDA_ROOT/.venv/bin/python
  python=$(svda_find_python) || return 1
  echo "Building the Python environment in $SVDA_ROOT/.venv. This happens once." >&2
  "$python" -m venv --without-pip --clear "$SVDA_ROOT/.venv" && (
    cd "$SVDA_ROOT" || exit
    # libsvm's build asks for OpenMP, which Apple's compiler lacks and svda does not use. This makes clang drop it.
    export CCC_OVERRIDE_OPTIONS='# x-fopenmp'
    svda_install_quickly "$python" >.venv/uv.log 2>&1 || svda_install_what_can_be
  ) >&2 && svda_requirements >"$SVDA_ROOT/.venv/built-for"
}

svda_requirements() { echo "$SVDA_ROOT" && cat "$SVDA_ROOT/pyproject.toml"; }

# A launcher may pass only PATH to its jobs, which then source this file. They go on with the Python that is there.
if [ -z "${SVDA_PYTHON:-}" ] && { [ -n "${SVDA_JOB:-}" ] || [[ :$PATH: == *":$SVDA_ROOT/bin:"* ]]; } &&
  python3 -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("desphere"))' 2>/dev/null; then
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
