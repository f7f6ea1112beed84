"""A numbered script in steps/."""

import sys
from pathlib import Path
from typing import NamedTuple

from svda import RECIPE
from svda.experiment.layout import Experiment

FEATURES, SCORES, RESULTS = 1, 7, 8  # stages


class Step(NamedTuple):
    name: str  # such as 02_ubm

    @staticmethod
    def all() -> list["Step"]:
        return [Step(path.stem) for path in sorted(RECIPE.glob("steps/[0-9][0-9]_*.sh"))]

    @property
    def number(self) -> int:
        return int(self.name[:2])

    @property
    def script(self) -> Path:
        return RECIPE / "steps" / f"{self.name}.sh"

    @property
    def heading(self) -> str:
        return f"== Stage {self.number}: {self.name[3:]}"

    def worked(self, exp: Experiment) -> Path:
        """A file that exists once a command of this step has run. The run removes it afterwards."""
        return exp.stamps() / f"{self.name}.worked"

    def announce(self, exp: Experiment, reason: str) -> None:
        """Print the heading, and why the step runs again, for its first stale command."""
        if not self.worked(exp).exists():
            self.worked(exp).touch()
            print(self.heading + (f"\n   again, as {reason}" if reason else ""), file=sys.stderr, flush=True)
