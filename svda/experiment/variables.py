"""Writing an experiment's settings for the steps: conf/*.conf, and the shell variables in env.sh."""

import math
import shlex

from svda.experiment import settings
from svda.experiment.layout import Experiment, unfused
from svda.io import files
from svda.kernels import cores
from svda.options import flag, spell

HEADER = "# Each run writes this file again. Make your changes in the recipe's conf/, a --conf folder or the options."


def write_settings(exp: Experiment) -> None:
    for folder in (exp.stamps(), exp.root / "log"):
        folder.mkdir(exist_ok=True)
    with files.create_folder(exp.conf()) as folder:
        for name, options in exp.settings.confs.items():
            lines = [HEADER]
            for option, (value, where) in options.items():
                lines.append(f"{flag(option)}={value}" + (f"  # from {where.removesuffix(': ')}" if where else ""))
            (path := folder / f"{name}.conf").parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
    with files.create(exp.root / "env.sh") as stream:
        stream.write(_shell(exp).encode(errors="surrogateescape"))
    settings.save(exp.settings)


def _shell(exp: Experiment) -> str:
    run = exp.settings.run
    # Parts that run together share the cores, and use no more than --nj asks for.
    together = min(run.parts_at_once, len(run.fuse) or 1)
    if run.nj and not run.cmd and run.nj < cores.available():
        together = min(together, run.nj)
    part_nj = math.ceil((run.nj or cores.available()) / together) if together > 1 and not run.cmd else run.nj
    values = {
        "exp": exp.root,
        "conf": exp.conf(),
        "source": exp.source(),
        "data": exp.data(),
        "features": exp.features(),
        "vectors": exp.vectors_folder(),
        "corpus": "" if run.data else run.corpus,
        "systems": " ".join(exp.settings.listed),
        "projections": ",".join(map(unfused, exp.settings.listed)),
        "durations": " ".join(exp.durations()),
        "sweep": exp.sweeps(),
        "parts": " ".join(run.fuse),
        "parts_at_once": together,
        "part_nj": part_nj,
        "parent": exp.root.parent if exp.root.name == "held-out" and exp.outermost() != exp.root else "",
        "inner": "" if exp.outermost() == exp.root else exp.root.relative_to(exp.outermost()),
    }
    as_given = "corpus_dir network embedder plugins dim backend_gender sweep_dims sweep_costs keep_alignments calibrate"
    values |= {name: getattr(run, name) for name in (*as_given.split(), "stage", "stop_stage", "nj", "cmd")}
    jobs = [f"--config={exp.conf()}/cluster.conf", *(f"--{k}={v}" for k, v in (("nj", run.nj), ("cmd", run.cmd)) if v)]
    lines = [f"{name}={shlex.quote(spell(value))}" for name, value in values.items()]
    return "\n".join([HEADER, *lines, f"jobs=({shlex.join(jobs)})", ""])
