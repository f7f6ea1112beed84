"""An experiment's settings, as a run resolved them and saved them in settings.json."""

import dataclasses
import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from svda.conf import Setting
from svda.errors import InputError
from svda.experiment.confs import Confs, Override
from svda.experiment.options import ONE_RUN, RunOptions
from svda.io import files

FILE = "settings.json"
FORMAT = 4  # raise it whenever a default changes: experiments of a lower format then keep the values that they had


@dataclass(frozen=True)
class Settings:
    run: RunOptions  # with absolute paths
    overlays: list[str]  # the --conf folders
    confs: Confs  # what every conf file comes to
    listed: list[str]  # the systems: those that the run asked for, and then those of earlier runs
    typed: dict[str, Override] = field(default_factory=dict)  # the options of run.sh that --stage goes on with
    kept: dict[str, dict[str, Override]] = field(default_factory=dict)  # the defaults of the release that made it
    format: int = FORMAT

    def values(self, *confs: str) -> dict[str, str]:
        """Return the options of these conf files. A later file beats an earlier one."""
        return {name: str(line.value) for file in confs for name, line in self.confs.get(file, {}).items()}

    @property
    def meaning(self) -> str:
        """All that can change a result, as text. The data and the plug-ins count through their files."""
        places = (*ONE_RUN, "data", "corpus_dir", "network", "plugins")
        run = {name: value for name, value in dataclasses.asdict(self.run).items() if name not in places}
        confs = {file: self.values(file) for file in self.confs if Path(file).name != "cluster"}
        return json.dumps([run, Path(self.run.data or self.run.corpus_dir).name, confs, self.listed], sort_keys=True)


def save(settings: Settings, exp: Path | None = None) -> None:
    with files.create(Path(exp or settings.run.exp, FILE)) as stream:
        stream.write(json.dumps(dataclasses.asdict(settings), indent=1).encode())


def load(exp: Path) -> Settings | None:
    """Read the settings of the last run, if there has been one. An older release's experiment is migrated first."""
    if not (path := exp / FILE).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record.get("format", 1) > FORMAT:
            raise InputError(f"{exp} comes from a later release of svda. Upgrade to use it.")
        if record.get("format", 1) == FORMAT:
            return decode(record)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(path) from None
    migration = subprocess.run([sys.executable, "-P", "-m", "svda.experiment.migrate", exp], capture_output=True)
    if migration.returncode:
        cause = migration.stderr.decode(errors="replace").strip().removeprefix("migrate: error: ")
        raise InputError(f"{exp} is from an earlier release, and could not be migrated in place: {cause}")
    return load(exp)


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Remove it, and run again with the data and --conf; fresh work is kept.")


def decode(record: dict[str, Any]) -> Settings:
    def each(kind: Any, rows: dict[str, list[Any]]) -> dict[str, Any]:
        return {name: kind(*row) for name, row in rows.items()}

    run: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in record["run"].items()}
    confs = {file: each(Setting, options) for file, options in record["confs"].items()}
    kept = {file: each(Override, options) for file, options in record["kept"].items()}
    return Settings(
        RunOptions(**run), record["overlays"], confs, record["listed"], each(Override, record["typed"]), kept
    )
