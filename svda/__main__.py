"""The `svda` command: `svda run` is run.sh, and `svda TOOL` is that executable in bin/."""

import os
import runpy
import sys

from svda import RECIPE
from svda.errors import suggestion


def main() -> None:
    tools = {path.name: path for path in sorted((RECIPE / "bin").iterdir()) if path.is_file()}
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "run":
        os.execvpe("bash", ["bash", str(RECIPE / "run.sh"), *arguments], {**os.environ, "SVDA_PYTHON": sys.executable})
    elif name in tools:
        sys.argv = [str(tools[name]), *arguments]
        runpy.run_path(sys.argv[0], run_name="__main__")
    elif name in ("--help", "-h"):
        print("usage: svda COMMAND [--help] ...\n\n  run                 Run the whole recipe.")
        for tool, path in tools.items():
            summary = path.read_text(encoding="utf-8").splitlines()[1].strip('"')
            print(f"  {tool:20}{summary}")
    else:
        sys.exit(f"svda: error: unknown command '{name}'. {suggestion(name, ['run', *tools], 'See svda --help.')}")


if __name__ == "__main__":
    main()
