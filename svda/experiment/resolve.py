"""Resolving a run's settings from its command line, the conf files, and what the experiment remembers.

A rerun keeps the experiment's data, --network, --embedder and --conf, and with --stage its other options too.
"""

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from svda import conf
from svda.backend import projections
from svda.conf import Setting, as_settings
from svda.errors import InputError, suggestion
from svda.experiment import confs, settings
from svda.experiment.confs import Confs, Override
from svda.experiment.layout import outermost
from svda.experiment.options import ONE_RUN, SOURCE, VECTORS, RunOptions, check
from svda.experiment.settings import Settings
from svda.io.networks.hub import is_hub_name
from svda.jobs import JobOptions
from svda.options import flag

log = logging.getLogger(__name__)

_KNOWN = [field.name for field in dataclasses.fields(RunOptions)]


def from_command_line(arguments: Sequence[str]) -> Settings:
    given, rest = conf.parse(arguments, ["calibrate", "keep_alignments"])
    if rest:
        raise InputError(f"unexpected argument '{rest[0]}'. Options start with two dashes; see --help.")
    conf.refuse_unknown(given, _KNOWN)
    asked = conf.build(RunOptions, given)
    exp = os.path.abspath(asked.exp)
    earlier = settings.load(Path(exp))

    named = _all_confs(arguments)
    overlays = [confs.find_overlay(name) for name in named if name != "default"]
    if earlier and not named:
        overlays = [_follow(overlay, "conf", earlier, exp) for overlay in earlier.overlays]
    for lost in (overlay for overlay in overlays if not (confs.BASE / overlay).is_dir()):
        raise InputError(f"this experiment's --conf {lost} is not a folder. Name it again, or give --conf default.")
    renewed = "default" in named or any(map(confs.is_complete, overlays))
    old_defaults = earlier.kept if earlier and not renewed else {}
    resolved, kept = confs.with_kept(confs.read(overlays), old_defaults)
    keeping = [f"--conf {overlay}" for overlay in overlays if not named] + ["first defaults"] * bool(kept)
    if keeping:
        log.info("keeping this experiment's %s; --conf default takes today's defaults instead", " and ".join(keeping))

    from_files = {name: value for name, value in resolved.get("svda", {}).items() if name == "strategy"}
    from_files |= resolved.get("run", {})
    conf.refuse_unknown(from_files, _KNOWN)
    typed = confs.still_in_force(earlier.typed, from_files) if earlier and asked.stage is not None else {}
    for name in given.keys() - {*SOURCE, *VECTORS, *ONE_RUN}:
        value = given[name].value
        typed[name] = Override("true" if value is None else value, confs.value_of(from_files, name))
    options = confs.overridden(from_files, typed)
    if given.keys() & SOURCE:
        options = {name: setting for name, setting in options.items() if name not in SOURCE}
    for group in (SOURCE, VECTORS):
        if earlier and not (options | given).keys() & group:
            options |= _remembered(group, earlier, exp)
    run = conf.build(RunOptions, options := options | given)
    check(run, "corpus" in options)
    is_inner = outermost(Path(exp)) != Path(exp)
    if (run.stage or 0) > run.stop_stage and not is_inner:  # an inner run may be asked only to check its stages
        raise InputError(f"--stage {run.stage} comes after --stop-stage {run.stop_stage}. Swap them.")

    run = dataclasses.replace(
        run,
        exp=exp,
        data=run.data and os.path.abspath(run.data),
        corpus_dir=run.corpus_dir and os.path.abspath(run.corpus_dir),
        network=run.network if not run.network or is_hub_name(run.network) else os.path.abspath(run.network),
        embedder="network" if run.network else run.embedder,
        plugins=tuple(map(os.path.abspath, run.plugins)),
        calibrate=run.calibrate or bool(run.fuse),
    )
    _check_parts(run, overlays)
    conf.build(JobOptions, cluster := resolved.get("cluster", {}))
    conf.refuse_unknown(cluster, [field.name for field in dataclasses.fields(JobOptions)])

    known = projections.systems(run.plugins)
    confs.warn_of_unused(overlays, [run.embedder, *(name for system in known.values() for name in system.confs)])
    listed = _systems(run, known, earlier.listed if earlier and not is_inner else [])
    resolved, kept = confs.with_kept(confs.read(overlays, run.fuse), old_defaults)
    for name in (name for name in listed if name in known):
        resolved |= system_confs(name, known[name].confs, known[name].scoring, resolved, run.dim)
    return Settings(run, overlays, for_steps(resolved, run), listed, typed, kept)


def system_confs(name: str, files: Sequence[str], scoring: str, resolved: Confs, dim: int | None = None) -> Confs:
    """Return one system's options for stage 5, from its projection's files, and for stage 7."""
    projection = {option: line for file in files for option, line in resolved.get(file, {}).items()}
    return {
        f"{name}/projection": projection | as_settings({"dim": str(dim)} if dim and files else {}),
        f"{name}/score": resolved.get("score", {}) | as_settings({"scoring": scoring} if scoring else {}),
    }


def for_steps(resolved: Confs, run: RunOptions) -> Confs:
    """The options of run.sh go to the steps as variables. A part's run.conf may only choose what makes its vectors."""
    found = {run.embedder: {}, **resolved} if run.embedder != "ivector" else dict(resolved)
    found.pop("run", None)
    for part in run.fuse:
        own = found.get(f"parts/{part}/run", {})
        defaults = as_settings({"network": "", "embedder": run.embedder})
        found[f"parts/{part}/run"] = {name: own.get(name, line) for name, line in defaults.items()}
    return found


def _systems(run: RunOptions, known: dict[str, projections.System], earlier: Sequence[str]) -> list[str]:
    """Return the systems that are asked for, and then those that earlier runs have scored."""
    chosen = []
    for asked in run.projection or ("",):
        family = [name for name, system in known.items() if asked in ("all", name, system.projection)]
        if not family:
            choices = [*dict.fromkeys(system.projection for system in known.values()), "all"]
            advice = suggestion(asked, choices, f"Use one of: {', '.join(choices)}.")
            raise InputError(f"--projection={asked} is not a choice. {advice}")
        if asked != "all" and len(family) > 1:
            strategies = {known[name].options["strategy"]: name for name in family}
            if run.strategy not in strategies:
                raise InputError(f"--strategy={run.strategy} is not a choice. Use one of: {', '.join(strategies)}.")
            family = [strategies[run.strategy]]
        chosen += family
    prefix = "fused-" if run.fuse else ""
    scored = [name for name in known if prefix + name in earlier and Path(run.exp, prefix + name, "scores").is_dir()]
    return [prefix + name for name in dict.fromkeys((*chosen, *scored))]


def _check_parts(run: RunOptions, overlays: Sequence[str]) -> None:
    if run.fuse and run.network:
        raise InputError("--network would replace every part of this fusion. Set it in one part's own run.conf.")
    for part in run.fuse:
        folders = [Path(run.exp, "parts", part), *(confs.BASE / overlay / part for overlay in overlays)]
        if not re.fullmatch(r"[\w-]+", part) or not any(folder.is_dir() for folder in folders):
            raise InputError(f"--fuse: no --conf folder has a folder '{part}'. Make one, with that system's options.")


def _all_confs(arguments: Sequence[str]) -> list[str]:
    places = [i for i, word in enumerate(arguments) if word.split("=")[0] == "--conf"]
    return [arguments[i + 1] if arguments[i] == "--conf" else arguments[i].partition("=")[2] for i in places]


def _remembered(names: Sequence[str], earlier: Settings, exp: str) -> dict[str, Setting]:
    """Return those of the last run's options that it did not leave at their defaults."""
    values = {name: value for name in names if (value := getattr(earlier.run, name)) != getattr(RunOptions, name)}
    if "network" in values:
        log.info("keeping this experiment's --network %s; --network= goes back to i-vectors", values["network"])
    return as_settings({name: _follow(value, name, earlier, exp) for name, value in values.items()})


def _follow(folder: str, option: str, earlier: Settings, exp: str) -> str:
    """Find a file or folder that may have been moved or copied along with the experiment."""
    moved = os.path.normpath(os.path.join(exp, os.path.relpath(folder, earlier.run.exp)))
    if not os.path.isabs(folder) or not os.path.exists(moved) or os.path.realpath(moved) == os.path.realpath(folder):
        return folder
    if not os.path.exists(folder) or Path(folder).is_relative_to(earlier.run.exp):
        return moved
    raise InputError(
        f"this experiment was at {earlier.run.exp}, and its {flag(option)} could now be {folder} or {moved}. "
        f"Name it with {flag(option)}."
    )
