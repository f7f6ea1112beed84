"""One job: `worker FOLDER THREADS NUMBER` gives its shard to the task and saves the results."""

import sys
from pathlib import Path

from svda import cli
from svda.errors import InputError
from svda.jobs import store
from svda.kernels import cores
from svda.messages import reporting


def work(folder: Path, threads: int, job: str) -> None:
    cores.use(threads)
    (task,), (shard,) = store.load_all(folder / "task"), store.load_all(folder / f"shard.{job}")
    cli.log.info("%d items on %d threads", len(shard), threads)
    try:
        store.save_all(folder / f"result.{job}", task(shard))
    except InputError as error:
        (folder / f"error.{job}").write_text(str(error), encoding="utf-8")
        raise


if __name__ == "__main__":
    with reporting(f"job {sys.argv[3]}"):
        work(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
