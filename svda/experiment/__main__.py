"""Run the speaker-verification recipe, redoing only what is stale.

Stages: 0 data, 1 MFCC and VAD, 2 UBM, 3 total variability, 4 i-vectors, 5 LDA or SVDA, 6 PLDA, 7 scores, 8 results.
Any of these options can also be set in conf/run.conf.

e.g.: ./run.sh --corpus librispeech --projection all --durations 3,5,10,20,40
"""

import sys
from pathlib import Path

from svda.messages import reporting


def main(arguments: list[str]) -> None:
    from svda import cli
    from svda.experiment.options import RunOptions

    if {"--help", "-h"} & set(arguments):
        print(f"usage: run.sh [options]\n\n{__doc__}\n{cli.option_table(list(cli.describe({'run': RunOptions})))}")
        return

    from svda.experiment import resolve, runner
    from svda.experiment.layout import Experiment

    settings = resolve.from_command_line(arguments)
    exp = Experiment(Path(settings.run.exp), settings)
    try:
        runner.run(exp)
    except runner.StageFailed as failure:
        sys.exit(failure.status if failure.status > 0 else 128 - failure.status)
    finally:
        runner.stop()
    if settings.run.stop_stage == runner.RESULTS:
        print(exp.results("results.txt").read_text(encoding="utf-8"), end="")
        print(f"The report is {exp.results('report.html')}")


if __name__ == "__main__":
    with reporting("run.sh"):
        main(sys.argv[1:])
