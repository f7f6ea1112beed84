"""An experiment's settings, as a run resolved them and saved them in settings.json."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from svda.conf import Setting
from svda.errors import InputError
from svda.experiment.confs import Confs, Override
from svda.experiment.options import ONE_RUN, RunOptions
from svda.io import files

FILE = "settings.json"
FORMAT = 3  # raise it whenever a default changes: experiments of a lower format then keep the values that they had


class System(NamedTuple):
    confs: list[str]  # the conf files of its projection
    scoring: str  # fixed, or empty


@dataclass(frozen=True)
class Settings:
    run: RunOptions  # with absolute paths
    top: str  # the outermost experiment: this one, unless it is part of another
    overlays: list[str]  # the --conf folders
    confs: Confs  # what every conf file comes to
    systems: dict[str, System]  # all that there are
    chosen: list[str]  # those that the run builds
    listed: list[str]  # those in its results: also any from earlier runs that are still fresh
    typed: dict[str, Override] = field(default_factory=dict)  # the options of run.sh that --stage goes on with
    kept: dict[str, dict[str, Override]] = field(default_factory=dict)  # the defaults of the release that made it
    renewed: bool = False  # by --conf default, so that its parts drop their kept defaults too
    format: int = FORMAT

    def options(self, *confs: str) -> dict[str, Setting]:
        """Return the options of these conf files. A later file beats an earlier one."""
        return {name: setting for file in confs for name, setting in self.confs.get(file, {}).items()}

    def values(self, *confs: str) -> dict[str, str]:
        return {name: str(setting.value) for name, setting in self.options(*confs).items()}

    @property
    def meaning(self) -> str:
        """All that can change a result, as text."""
        run = {name: value for name, value in dataclasses.asdict(self.run).items() if name not in ONE_RUN}
        confs = {file: self.values(file) for file in self.confs if file not in ("run", "cluster")}
        return json.dumps([run, confs, self.listed], sort_keys=True)


def save(settings: Settings) -> None:
    with files.create(Path(settings.run.exp, FILE)) as stream:
        stream.write(json.dumps(dataclasses.asdict(settings), indent=1).encode())


def load(exp: Path) -> Settings | None:
    """Read the settings of the last run, if there has been one."""
    if not (path := exp / FILE).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        if "format" not in record:
            from svda.experiment import format1

            return format1.settings(exp, record)
        if record["format"] > FORMAT:
            raise InputError(f"{exp} comes from a later release of svda. Upgrade to use it.")
        return _decode(record)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged. Remove it, and run again with the experiment's data and --conf; fresh work is kept."
        ) from None


def _decode(record: dict[str, Any]) -> Settings:
    def each(kind: Any, rows: dict[str, list[Any]]) -> dict[str, Any]:
        return {name: kind(*row) for name, row in rows.items()}

    run: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in record["run"].items()}
    decoded: dict[str, Any] = {
        "run": RunOptions(**run),
        "confs": {file: each(Setting, options) for file, options in record["confs"].items()},
        "systems": each(System, record["systems"]),
        "typed": each(Override, record["typed"]),
        "kept": {file: each(Override, options) for file, options in record["kept"].items()},
    }
    return Settings(**record | decoded)
