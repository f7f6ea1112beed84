"""One map for one core, all cores and a cluster.

A task is a picklable function that takes a list of items and yields results. Here it gets all the items and uses
every thread; on a cluster each job gives it one shard of them.
"""

import bisect
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from svda import fingerprints, memory
from svda.io import dependencies, files
from svda.jobs import store
from svda.kernels import cores
from svda.options import Options, option

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class JobOptions(Options):
    nj: int | None = option(None, "Threads here, or jobs with --cmd; auto is one per core", at_least=1, at_most=10_000)
    cmd: str = option("", "Run heavy work as jobs: 'slurm', or a Kaldi launcher such as 'queue.pl --mem 4G'")
    num_threads: int = option(1, "Threads per job", at_least=1)
    job_retries: int = option(2, "Times to run a failed job again", at_least=0, at_most=100)
    job_memory: str = option("", "Memory per job, such as 8G; by default the stage's own estimate")
    job_time: str = option("", "slurm: time limit per job")
    partition: str = option("", "slurm: partition")
    account: str = option("", "slurm: account")


class Jobs:
    def __init__(self, options: JobOptions = JobOptions(), task: object = None) -> None:
        """`task` describes the command, so that saved work is reused only for the same one."""
        self.options, self._task, self._beside, self._need = options, repr(task), "", 0
        if not options.cmd and (options.nj or options.num_threads > 1):
            cores.use(min((options.nj or 1) * options.num_threads, cores.available()))

    def keep_work_beside(self, output: str) -> None:
        """Name the output, a file or a table specifier, beside which unfinished work survives a crash."""
        name = output.partition(":")[2].split(".ark,")[0] if output.startswith(("ark:", "ark,")) else output
        self._beside = name if files.is_file_name(name) else ""

    def need(self, size: int, remedy: str) -> None:
        """State the memory that one process needs, and stop at once if this one cannot have it."""
        self._need = size
        memory.require(size, remedy)

    @property
    def folder(self) -> Path:
        """Where work in progress is kept, until the outputs are in place. Use it only after reading the inputs."""
        return self._place("files")

    def _place(self, kind: str) -> Path:
        """Each kind of saved work has a folder of its own, so that no two names can collide."""
        (self._root / kind).mkdir(exist_ok=True)
        return self._root / kind

    @cached_property
    def _root(self) -> Path:
        with files.transaction() as cleanup:
            if not self._beside:
                place = os.getcwd() if self.options.cmd else None
                return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="svda-work-", dir=place)))
            output = Path(self._beside).absolute()
            folder = output.with_name(f".{output.name}.work")
            folder.mkdir(parents=True, exist_ok=True)
            files.lock(cleanup.enter_context((folder / "lock").open("a")).fileno(), self._beside)
            current = folder / fingerprints.of_work(self._task, dependencies.inputs)
            for other in folder.iterdir():
                if other.is_dir() and other != current:
                    shutil.rmtree(other)
            current.mkdir(exist_ok=True)
            files.on_commit(lambda: shutil.rmtree(folder, ignore_errors=True))
            return current

    def map(
        self,
        name: str,
        task: Callable[[Sequence[Item]], Iterable[Result]],
        items: Sequence[Item],
        costs: Sequence[float] | None = None,
        save_every: int = 0,
        most_jobs: int = 10_000,
    ) -> Iterator[Result]:
        """Yield the task's results in order. `save_every` items make a shard that a rerun need not repeat."""
        if self.options.cmd:
            from svda.jobs import cluster

            shards = balanced(items, costs, min(self.options.nj or cores.available(), most_jobs))
            folder = self._place("jobs") / f"{name}-{len(shards)}"
            for path in cluster.run(folder, task, shards, self.options, self._need + memory.BASE):
                yield from store.load_all(path)
        elif save_every and len(items) > save_every:
            for part in cores.slices(len(items), save_every):
                path = self._place("shards") / f"{name}-{part.start}"
                if path.exists():
                    log.info("%s: reusing the saved shard of items %d to %d", name, part.start + 1, part.stop)
                else:
                    store.save_all(path, task(items[part]))
                yield from store.load_all(path)
        else:
            yield from task(items)

    def sum(
        self,
        name: str,
        task: Callable[[Sequence[Item]], Iterable[Result]],
        items: Sequence[Item],
        costs: Sequence[float] | None = None,
        most_jobs: int = 10_000,
    ) -> Result:
        """Add up the tuples of arrays that the task yields. Each job adds up its own first."""
        return cores.total(self.map(name, partial(_summed, task), items, costs, most_jobs=most_jobs))

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        """Compute a value, or take it from an earlier attempt at the same command."""
        path = self._place("values") / name
        if not path.exists():
            store.save_all(path, [compute()])
        return next(store.load_all(path))

    def iterate(self, step: Callable[[int, Result], Result], start: Callable[[], Result], count: int) -> Result:
        """Apply step(0, state), step(1, state), ... and save each state, so that a rerun resumes from the last."""
        path = self._root / "iteration"
        done, state = next(store.load_all(path)) if path.exists() else (0, start())
        if done:
            log.info("resuming after iteration %d", done)
        for iteration in range(done, count):
            state = step(iteration, state)
            store.save_all(path, [(iteration + 1, state)])
            for finished in self._place("jobs").glob("iteration-*"):
                shutil.rmtree(finished)
        return state


def _summed(task: Callable[[Any], Iterable[Any]], items: Any) -> Iterator[Any]:
    yield cores.total(task(items))


def balanced(items: Sequence[Item], costs: Sequence[float] | None, count: int) -> list[Sequence[Item]]:
    """Cut the items into at most `count` runs of about equal cost."""
    costs = costs or [1] * len(items)
    middles = [end - cost / 2 for end, cost in zip(itertools.accumulate(costs), costs)]
    share = sum(costs) / count
    cuts = [0, *(bisect.bisect(middles, share * shard) for shard in range(1, count)), len(items)]
    return [items[start:stop] for start, stop in itertools.pairwise(cuts) if stop > start]
