"""Resolving a run's settings from its command line, the conf files, and what the experiment remembers.

A rerun keeps the experiment's data, --network and --conf, and with --stage its other options too, unless you
change them.
"""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from svda import conf
from svda.backend import projections
from svda.conf import Setting
from svda.errors import InputError, suggestion
from svda.experiment import confs, settings
from svda.experiment.confs import Override
from svda.experiment.options import ONE_RUN, SOURCE, RunOptions, check
from svda.experiment.settings import Settings, System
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
        overlays = [_remembered_overlay(overlay, earlier, exp) for overlay in earlier.overlays]
    renewed = "default" in named
    resolved, kept = read_confs(overlays, {} if renewed else kept_defaults(earlier))
    keeping = [f"--conf {overlay}" for overlay in overlays if not named] + ["first defaults"] * bool(kept)
    if keeping:
        log.info("keeping this experiment's %s; --conf default takes today's defaults instead", " and ".join(keeping))

    from_files = {name: value for name, value in resolved.get("svda", {}).items() if name == "strategy"}
    from_files |= resolved.get("run", {})
    conf.refuse_unknown(from_files, _KNOWN)
    typed = confs.still_in_force(earlier.typed, from_files) if earlier and asked.stage is not None else {}
    for name in given.keys() - {*SOURCE, *ONE_RUN, "network"}:
        value = given[name].value
        typed[name] = Override("true" if value is None else value, confs.value_of(from_files, name))
    options = confs.overridden(from_files, typed)
    if given.keys() & SOURCE:
        options = {name: setting for name, setting in options.items() if name not in SOURCE}
    elif earlier and not options.keys() & SOURCE:
        options |= _remembered_source(earlier, exp)
    if earlier and earlier.run.network and "network" not in options | given:
        options["network"] = Setting(_remembered_network(earlier, exp), "")
        log.info("keeping this experiment's --network %s; --network= goes back to i-vectors", earlier.run.network)
    run = conf.build(RunOptions, options := options | given)
    check(run, "corpus" in options)

    run = dataclasses.replace(
        run,
        exp=exp,
        data=run.data and os.path.abspath(run.data),
        corpus_dir=run.corpus_dir and os.path.abspath(run.corpus_dir),
        network=network_name(run.network),
        plugins=tuple(map(os.path.abspath, run.plugins)),
        calibrate=run.calibrate or bool(run.fuse),
    )
    _check_parts(run, overlays)
    conf.build(JobOptions, cluster := resolved.get("cluster", {}))
    conf.refuse_unknown(cluster, [field.name for field in dataclasses.fields(JobOptions)])
    systems, chosen = all_systems(run.plugins), _chosen(run)
    confs.warn_of_unused(overlays, [name for system in systems.values() for name in system.confs])
    return Settings(run, exp, overlays, resolved, systems, chosen, chosen, typed, kept, renewed)


def kept_defaults(earlier: Settings | None) -> dict[str, dict[str, Override]]:
    """An upgrade must not replace trained models, so an experiment keeps the defaults that it was made with."""
    if earlier and earlier.format < settings.FORMAT:
        return confs.changed_defaults(earlier.confs, confs.read(earlier.overlays))
    return earlier.kept if earlier else {}


def read_confs(
    overlays: Sequence[str], kept: Mapping[str, Mapping[str, Override]]
) -> tuple[confs.Confs, dict[str, dict[str, Override]]]:
    """Return what the conf files come to, and those of the kept defaults that no change to them has replaced."""
    resolved = confs.read(overlays)
    in_force = {file: confs.still_kept(overrides, resolved.get(file, {})) for file, overrides in kept.items()}
    resolved |= {file: confs.overridden(resolved.get(file, {}), overrides) for file, overrides in in_force.items()}
    return resolved, {file: overrides for file, overrides in in_force.items() if overrides}


def network_name(name: str) -> str:
    return name if not name or is_hub_name(name) else os.path.abspath(name)


def all_systems(plugins: Sequence[str] = ()) -> dict[str, System]:
    return {name: System(list(row.confs), row.scoring) for name, row in projections.systems(plugins).items()}


def _chosen(run: RunOptions) -> list[str]:
    known = projections.systems(run.plugins)
    family = [name for name, system in known.items() if run.projection in ("all", name, system.projection)]
    if not family:
        choices = [*dict.fromkeys(system.projection for system in known.values()), "all"]
        advice = suggestion(run.projection, choices, f"Use one of: {', '.join(choices)}.")
        raise InputError(f"--projection={run.projection} is not a choice. {advice}")
    if run.projection != "all" and len(family) > 1:
        strategies = {known[name].options["strategy"]: name for name in family}
        if run.strategy not in strategies:
            raise InputError(f"--strategy={run.strategy} is not a choice. Use one of: {', '.join(strategies)}.")
        family = [strategies[run.strategy]]
    return [f"fused-{name}" for name in family] if run.fuse else family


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


def _remembered_source(earlier: Settings, exp: str) -> dict[str, Setting]:
    run = earlier.run
    if run.data:
        return {"data": Setting(_follow(run.data, "data", earlier, exp), "")}
    folder = run.corpus_dir and _follow(run.corpus_dir, "corpus_dir", earlier, exp)
    return {"corpus": Setting(run.corpus, ""), "corpus_dir": Setting(folder, "")}


def _remembered_network(earlier: Settings, exp: str) -> str:
    name = earlier.run.network
    return _follow(name, "network", earlier, exp) if os.path.isabs(name) else name


def _remembered_overlay(overlay: str, earlier: Settings, exp: str) -> str:
    folder = _follow(overlay, "conf", earlier, exp) if os.path.isabs(overlay) else overlay
    if not (confs.BASE / folder).is_dir():
        raise InputError(f"this experiment's --conf {folder} is not a folder. Name it again, or give --conf default.")
    return folder


def _follow(folder: str, option: str, earlier: Settings, exp: str) -> str:
    """Find a file or folder that may have been moved or copied along with the experiment."""
    moved = os.path.normpath(os.path.join(exp, os.path.relpath(folder, earlier.run.exp)))
    if not os.path.exists(moved) or os.path.realpath(moved) == os.path.realpath(folder):
        return folder
    if not os.path.exists(folder) or Path(folder).is_relative_to(earlier.run.exp):
        return moved
    raise InputError(
        f"this experiment was at {earlier.run.exp}, and its {flag(option)} could now be {folder} or {moved}. "
        f"Name it with {flag(option)}."
    )
