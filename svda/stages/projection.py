"""From a table of labelled vectors to a transform.mat: the body of train-projection, train-lda and their kin."""

from dataclasses import dataclass
from functools import cached_property

from svda.backend.fitting import fit_projection
from svda.backend.plugins import PluginOptions
from svda.backend.projections import Baseline, Projection, System, find_system, systems
from svda.io.kaldi import models
from svda.io.kaldi.vectors import SessionOptions, read_labelled
from svda.io.lineage import Lineage
from svda.jobs import Jobs
from svda.maths.projection import ProjectionOptions
from svda.options import Options, option


@dataclass(frozen=True)
class SystemOptions(PluginOptions):
    system: str = option("lda", "The system whose projection to train; its own options follow from this one")

    @cached_property
    def chosen(self) -> System:
        return find_system(self.system, systems(self.plugins))

    def further(self) -> dict[str, type[Options]]:
        return {"options": self.chosen.method.options} if isinstance(self.chosen.method, Projection) else {}


def write_projection(
    method: Projection | Baseline,
    vectors: str,
    utt2spk: str,
    output: str,
    options: ProjectionOptions,
    sessions: SessionOptions,
    form: models.WriteOptions,
    jobs: Jobs,
) -> None:
    lineage = Lineage()
    data = read_labelled(vectors, utt2spk, lineage, sessions.utt2session)
    jobs.keep_work_beside(output)
    transform, notes = fit_projection(method, data, options, jobs)
    models.write_transform(output, transform, lineage, form.binary, **notes)
