"""Taking an experiment's folder for a run."""

import contextlib
import logging
import os
from collections.abc import Iterator

from svda.errors import InputError
from svda.experiment import settings
from svda.experiment.freshness import Stamps
from svda.experiment.layout import MODEL_FOLDERS, RESULTS, TABLE_FOLDERS, Experiment
from svda.experiment.settings import Settings
from svda.io import dependencies, files

log = logging.getLogger(__name__)


@contextlib.contextmanager
def claim(exp: Experiment) -> Iterator[int]:
    """Lock the folder, bring it up to this release and this place, and save the run's settings. Yields the lock."""
    exp.root.mkdir(parents=True, exist_ok=True)
    with exp.lock().open("a") as lock:
        files.lock(lock.fileno(), str(exp.root))
        if earlier := settings.load(exp.root):
            if earlier.format == 1:
                _rewrite_stamps(Experiment(exp.root, earlier))
            _point_tables_here(exp, earlier)
        elif not exp.stamps().is_dir():
            _refuse_others_files(exp)
        for folder in (exp.stamps(), exp.log("").parent):
            folder.mkdir(exist_ok=True)
        settings.save(exp.settings)
        yield lock.fileno()


def _rewrite_stamps(exp: Experiment) -> None:
    stamps = Stamps(exp)
    for name in stamps.names:
        if stamp := stamps.read(name):
            stamps.write(name, stamp)
    stamps.close()


def _point_tables_here(exp: Experiment, earlier: Settings) -> None:
    """An scp file holds absolute paths. An inner experiment's also point into the ones around it."""
    now = exp.settings
    moved_whole = os.path.relpath(earlier.run.exp, earlier.top) == os.path.relpath(now.run.exp, now.top)
    old, new = (earlier.top, now.top) if moved_whole else (earlier.run.exp, now.run.exp)
    if old == new:
        return
    if now.top == now.run.exp:
        log.info("this experiment was at %s; its tables now point to %s", old, new)
    for table in (path for folder in TABLE_FOLDERS for path in (exp.root / folder).rglob("*.scp")):
        content = table.read_bytes().replace(os.fsencode(f" {old}/"), os.fsencode(f" {new}/"))
        dependencies.inputs.clear()
        with files.create(table) as stream:
            stream.write(content)


def _refuse_others_files(exp: Experiment) -> None:
    """Kaldi's recipes use some of the same names, such as exp/extractor/final.ie."""
    for name in ("features", "alignments", "ivectors", "embeddings", *MODEL_FOLDERS, *RESULTS, *exp.settings.systems):
        if (path := exp.root / name).is_file() or (path.is_dir() and any(path.iterdir())):
            raise InputError(f"{path} was not made by this recipe, which would replace it. Choose another --exp.")
