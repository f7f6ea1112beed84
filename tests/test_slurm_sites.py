"""What real Slurm sites do, played by stand-ins that follow the manuals of sbatch, squeue and scancel."""

import os
from pathlib import Path

import pytest
from support import refused, write

from svda.io import files
from svda.jobs import JobOptions, Jobs
from svda.jobs.slurm import Slurm

# The job runs at once, but its result shows only after it has left the queue, as on NFS.
SBATCH = """
for word; do case $word in --array=*) array=${word#*=} ;; --*) ;; *) script+=("$word") ;; esac; done
if ((${array##*,} >= ${MAX_ARRAY_SIZE:-1001})); then
  echo "sbatch: error: Batch job submission failed: Invalid job array specification" >&2 && exit 1
fi
echo "$array ${script[*]:1}" >>submitted
printf 'Welcome. Your balance is\\n1200\\n77;beta\\nHave a nice day; goodbye\\n'
if [ -n "$RUN" ]; then
  (until [ -e forgotten ]; do sleep 0.05; done; SLURM_ARRAY_TASK_ID=1 sh "${script[@]}") >/dev/null 2>&1 &
fi
"""
SQUEUE = """
if [ -n "$RUN" ]; then touch forgotten; echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1; fi
if [[ -z $SQUEUE_PARTITION && $* == *--clusters=beta* && $* == *--jobs=77 ]]; then
  printf 'CLUSTER: beta\\n1 RUNNING\\n2 TIMEOUT\\n3 COMPLETED\\n'
fi
"""
SCANCEL = '[ -n "$SCANCEL_STATE" ] || echo "$*" >cancelled'


@pytest.fixture(autouse=True)
def site(monkeypatch, tmp_path):
    for name, script in {"sbatch": SBATCH, "squeue": SQUEUE, "scancel": SCANCEL}.items():
        write(f"site/{name}", f"#!/usr/bin/env bash\n{script}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/site:{os.environ['PATH']}")


def submit(jobs):
    return list(Slurm(JobOptions(), 1).submit(jobs, Path("job.sh")))


def test_a_banner_a_second_cluster_and_filters_in_the_environment(monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    monkeypatch.setenv("SCANCEL_STATE", "pending")
    (array,) = submit([1, 2, 3])
    assert array.poll() == {2: False, 3: True} and array.jobs == [1]
    array.cancel()
    assert Path("cancelled").read_text() == "--clusters=beta 77\n"


@pytest.mark.parametrize("limit", [1001, 300])
def test_more_jobs_than_an_array_may_hold(monkeypatch, limit):
    monkeypatch.setenv("MAX_ARRAY_SIZE", str(limit))
    jobs = [job for job in range(1, 2501) if job % 7]
    assert [job for array in submit(jobs) for job in array.jobs] == jobs
    calls = map(str.split, Path("submitted").read_text().splitlines())
    assert [int(offset) + int(index) for array, offset in calls for index in array.split(",")] == jobs


def test_a_site_without_arrays_is_named(monkeypatch):
    monkeypatch.setenv("MAX_ARRAY_SIZE", "0")
    with refused("Slurm refused the jobs: .*Invalid job array"):
        submit([1, 2, 3])


def test_a_job_that_has_left_the_queue_is_waited_for(monkeypatch):
    monkeypatch.setenv("RUN", "1")
    with files.transaction():
        assert list(Jobs(JobOptions(nj=1, cmd="slurm", job_retries=0)).map("copy", list, [5])) == [5]
