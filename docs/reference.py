"""Print the reference page from the options' declarations: python docs/reference.py > docs/options.md"""

import runpy
from collections.abc import Iterable

from svda import RECIPE, cli
from svda.experiment.options import RunOptions
from svda.jobs import JobOptions


def table(rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"| `{name}` | {text} |" for name, text in rows]
    return "\n".join(["", "| Option and default | Meaning |", "| --- | --- |", *lines]) if lines else ""


print(
    "# Options\n\n"
    "`--name=value` and `--name value` both work. Every tool takes `--help`, and `--config=FILE` with one option a"
    " line;\nthe command line beats a file. [reference.py](reference.py) makes this page from the declarations.\n"
)
print(f"## run.sh\n{table(cli.describe({'': RunOptions}))}\n")
print(f"## Job options\n\nIn the recipe these go in `conf/cluster.conf`.\n{table(cli.describe({'': JobOptions}))}")
for path in sorted(path for pattern in ("bin/*", "local/prepare-*") for path in RECIPE.glob(pattern) if path.is_file()):
    main = runpy.run_path(str(path))["main"]
    groups = cli.option_groups(main)
    own = {name: group for name, group in groups.items() if group is not JobOptions}
    usage, summary = cli.help_text(main).split("\n\n")[:2]
    jobs = " It takes the [job options](#job-options)." if own != groups else ""
    print(
        f"\n## {path.name}\n\n`{usage.removeprefix('usage: ')}`\n\n{summary}{jobs}\n{table(cli.describe(own))}".rstrip()
    )
