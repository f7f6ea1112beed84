"""The experiments inside an experiment: the parts of a fusion, or the held-out one that calibration learns from."""

import math
import os
from dataclasses import replace

from svda.experiment import confs, resolve, settings
from svda.experiment.layout import Experiment, unfused
from svda.kernels import cores

LAST_SCORED = 7  # the held-out experiment needs no report


def experiments(exp: Experiment) -> list[Experiment]:
    run = exp.settings.run
    if run.fuse:
        return [_part(exp, name) for name in run.fuse]
    return [_held_out(exp)] if run.calibrate else []


def at_once(exp: Experiment) -> int:
    """Return how many run together. No more threads are used than --nj asks for."""
    run = exp.settings.run
    limit = run.nj if run.nj and not run.cmd and run.nj < cores.available() else run.parts_at_once
    return min(run.parts_at_once, len(run.fuse) or 1, limit)


def _held_out(exp: Experiment) -> Experiment:
    outer = exp.settings
    run = replace(
        outer.run,
        exp=str(exp.held_out_folder()),
        data=str(exp.held_out_data()),
        corpus_dir="",
        network="",  # its vectors come with the data
        projection="",  # the systems are already chosen, and need no sweep
        calibrate=False,
        durations=(),
        sweep_dims=(),
        sweep_costs=(),
        stage=outer.run.stage if exp.held_out_folder().exists() else None,
        stop_stage=min(outer.run.stop_stage, LAST_SCORED),
    )
    return Experiment(exp.held_out_folder(), replace(outer, run=run, listed=outer.chosen))


def _part(exp: Experiment, name: str) -> Experiment:
    outer, folder = exp.settings, exp.part_folder(name)
    overlays = [
        path
        for overlay in outer.overlays
        for path in (overlay, os.path.join(overlay, name))
        if (confs.BASE / path).is_dir()
    ]
    resolved, kept = resolve.read_confs(overlays, {} if outer.renewed else resolve.kept_defaults(settings.load(folder)))
    threads, together = outer.run.nj, at_once(exp)
    if together > 1 and not outer.run.cmd:
        threads = math.ceil((threads or cores.available()) / together)
    network = resolve.network_name(confs.value_of(resolved.get("run", {}), "network") or "")
    run = replace(
        outer.run, network=network, exp=str(folder), data=str(exp.source()), corpus_dir="", fuse=(), nj=threads
    )
    systems = list(map(unfused, outer.chosen))
    own = replace(outer, run=run, overlays=overlays, confs=resolved, chosen=systems, listed=systems, kept=kept)
    return Experiment(folder, own)
