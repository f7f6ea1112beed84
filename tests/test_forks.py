"""Work on copies of the process: the same results and errors as on threads, and nothing left running."""

import subprocess
import sys

import psutil
import pytest
from support import ENV, command, run, speech, write, write_audio

START = "import os, signal; from svda.kernels import cores, forks; cores.use(2)\n"


def python(code, **options):
    return run([sys.executable, "-c", START + code], **options)


def test_results_come_in_order_from_several_processes():
    code = (
        "n, pids = zip(*forks.imap(lambda n: (n, os.getpid()), range(21))); print(n == tuple(range(21)), len({*pids}))"
    )
    assert python(code).stdout == "True 3\n"


def test_a_process_with_other_threads_is_not_copied():
    code = "cores.each(abs, 9); print({*forks.imap(lambda _: os.getpid(), range(21))} == {os.getpid()})"
    assert python(code).stdout == "True\n"


def test_a_killed_copy_is_reported():
    code = """
from svda.io import files
from svda.messages import reporting
with reporting("tool"), files.create("out"):
    list(forks.imap(lambda n: n == 7 and os.kill(os.getpid(), signal.SIGKILL), range(21)))"""
    assert python(code, ok=False).stderr.startswith("tool: error: a worker process was killed.")


def test_the_copies_end_when_their_reader_is_killed():
    code = "for n, _ in enumerate(forks.imap(bytes, [1 << 22] * 21)): n == 3 and (print(flush=True), signal.pause())"
    with subprocess.Popen([sys.executable, "-c", START + code], stdout=subprocess.PIPE, env=ENV) as process:
        process.stdout.readline()
        copies = psutil.Process(process.pid).children()
        process.kill()
        process.communicate(timeout=30)  # its output stays open for as long as a copy lives
    assert len(copies) == 2


@pytest.mark.parametrize("fault", ["", "bad.wav"])
def test_many_short_files_give_what_one_thread_gives(fault):
    paths = [write_audio(f"{n}.wav", speech(n, seconds=4)) for n in range(7)] * 40
    paths[200] = write(fault, "no sound") if fault else paths[200]
    write("wav.scp", "".join(f"u{n:03d} {path}\n" for n, path in enumerate(paths)))
    one, two = (run(command("compute-mfcc", f"--nj={nj}", "scp:wav.scp", "ark,t:-"), ok=not fault) for nj in (1, 2))
    assert one.stderr == two.stderr and ("wav.scp:201" in two.stderr if fault else one.stdout == two.stdout)
