"""The paths in an experiment that the report and `pack` read. The steps in steps/ write them."""

from dataclasses import dataclass
from pathlib import Path

from svda.errors import InputError
from svda.experiment import settings
from svda.experiment.settings import Settings
from svda.io import dependencies, files
from svda.options import spell

MODEL_FOLDERS = ("ubm", "extractor", "network", "embedder")
RESULTS = ("results.tsv", "results.txt", "results.md", "results.tex", "stray-vectors.tsv", "report.html", "plots")
OUTPUTS = ("features", "alignments", "ivectors", "embeddings", "seconds", "env.sh", *MODEL_FOLDERS, *RESULTS)
# These hold scp files.
TABLE_FOLDERS = (*OUTPUTS[:4], "corpus", "data", "held-out-data", "held-out", "parts")


@dataclass(frozen=True)
class Experiment:
    root: Path
    settings: Settings

    @staticmethod
    def open(folder: str | Path) -> "Experiment":
        if not (saved := settings.load(root := Path(folder).absolute())):
            raise InputError(f"{folder} is not a finished experiment: it has no {settings.FILE}. Run run.sh first.")
        return Experiment(root, saved)

    @staticmethod
    def of(resolved: Settings) -> "Experiment":
        return Experiment(Path(resolved.run.exp), resolved)

    # Stage 0

    def source(self) -> Path:
        """The data as it came, or as a corpus was prepared."""
        return Path(self.settings.run.data or self.root / "corpus")

    def data(self, *names: str) -> Path:
        """The checked copy of the data, or a set or table in it."""
        return self.root.joinpath("data", *names)

    def has(self, name: str, table: str) -> bool:
        return dependencies.exists(self.data(name, table))

    def owner(self, name: str) -> str:
        """A set that is part of another, as the back end's often is of the training set, shares its files."""
        return self.data(name, "part-of").read_text() if self.has(name, "part-of") else name

    def segments(self, name: str) -> Path | str:
        return self.data(name, "segments") if self.has(name, "segments") else ""

    def backend_speakers(self) -> Path:
        return self.data("backend", f"utt2spk.{self.settings.run.backend_gender}")

    # Stages 1 to 4.

    def feats(self, name: str) -> Path:
        return features_in(self.features(), self.owner(name), "feats")

    def vad(self, name: str) -> Path:
        return features_in(self.features(), self.owner(name), "vad")

    def features(self) -> Path:
        return self.root / "features"

    def ubm(self) -> Path:
        return self.root / "ubm/final.ubm"

    def extractor(self) -> Path:
        return self.root / "extractor/final.ie"

    def vectors(self, name: str) -> Path:
        return vectors_in(self.vectors_folder(), self.owner(name))

    def vectors_folder(self) -> Path:
        return self.root / ("ivectors" if self.settings.run.embedder == "ivector" else "embeddings")

    def seconds(self, name: str) -> Path:
        """How much speech an embedder other than i-vectors found in each utterance."""
        return self.vectors_folder() / f"{self.owner(name)}.seconds.scp"

    def trains_ivectors(self) -> bool:
        return self.settings.run.embedder == "ivector" and not self.has("test", "embeddings.scp")

    def front_end_confs(self) -> list[str]:
        """The conf files behind the vectors."""
        if (kind := self.settings.run.embedder) != "ivector":
            return ["audio", "vad", kind]
        of_audio = ["audio", "mfcc", "vad"] if any(self.data().glob("*/wav.scp")) else []
        return [*of_audio, "ubm", "align", "tv"] if self.trains_ivectors() else []

    def embedder(self) -> tuple[str, dict[str, Path], dict[str, str]]:
        """What makes the vectors from audio: its kind, its files by their role, and its options."""
        if (kind := self.settings.run.embedder) != "ivector":
            own = {path.stem: path for path in (self.root / "embedder").glob("[!.]*")}
            models = {"network": self.root / "network/network.onnx"} if kind == "network" else own
            return kind, models, self.settings.values(*self.front_end_confs())
        models = {"ubm": self.ubm(), "extractor": self.extractor()}
        return "ivector", models, self.settings.values("audio", "mfcc", "vad", "align")

    # Stages 5 to 7

    def transform(self, system: str) -> Path:
        return self.root / system / "transform.mat"

    def trained_plda(self, system: str) -> Path:
        return self.root / system / "plda"

    def plda(self, system: str) -> Path:
        """The PLDA that scores: the adapted one, if the data has a set to adapt to."""
        return self.root / system / "adapted-plda" if self.adapts() else self.trained_plda(system)

    def adapts(self) -> bool:
        return self.has("adapt", "utt2spk")

    def calibration(self, system: str) -> Path:
        return self.root / system / "calibration"

    def scores(self, system: str, trials: str = "trials", duration: str = "full") -> Path:
        return self.root / system / "scores" / f"{trials}.{duration}"

    def raw_scores(self, system: str, trials: str = "trials", duration: str = "full") -> Path:
        """The scores before any calibration."""
        folder = "raw-scores" if self.settings.run.calibrate else "scores"
        return self.root / system / folder / f"{trials}.{duration}"

    def sweep(self, system: str) -> Path:
        return self.root / system / "sweep"

    def sweeps(self) -> bool:
        run = self.settings.run
        return not run.fuse and bool("all" in run.projection or run.sweep_dims or run.sweep_costs)

    def durations(self) -> list[str]:
        return [spell(seconds) for seconds in self.settings.run.durations]

    # The experiments inside this one

    def parts(self) -> list["Experiment"]:
        """The experiments whose scores go into this one's systems: the parts of a fusion, or else itself."""
        return [Experiment.open(self.root / "parts" / name) for name in self.settings.run.fuse] or [self]

    def held_out_trials(self) -> Path:
        """The trials that calibration learns from, in the same experiment without some training speakers."""
        return self.parts()[0].root / "held-out/data/test/trials"

    def outermost(self) -> Path:
        return outermost(self.root)

    # Stage 8, and the run's own files

    def results(self, name: str = "results.tsv") -> Path:
        return self.root / name

    def conf(self) -> Path:
        """Where the resolved conf files go. A folder of that name may hold the user's own."""
        is_taken = any((usual := self.root / "conf").glob("*")) and not (usual / files.MARK).exists()
        return self.root / "resolved-conf" if is_taken else usual

    def log(self, step: str) -> Path:
        return self.root / "log" / f"{step}.log"

    def lock(self) -> Path:
        return self.root / ".lock"

    def stamps(self) -> Path:
        return self.root / "stamps"

    def refusal(self) -> Path:
        """A file that exists once --stage has been refused."""
        return self.outermost() / "stamps/refused"


def outermost(root: Path) -> Path:
    """Return the experiment that this one is part of, as held-out/ or in parts/, or else itself."""
    outer = root.parent if root.name == "held-out" else root.parents[1] if root.parent.name == "parts" else None
    return outermost(outer) if outer and (outer / settings.FILE).exists() else root


def features_in(folder: Path, name: str, kind: str) -> Path:
    return folder / f"{name}.{kind}.scp"


def vectors_in(folder: Path, name: str) -> Path:
    return folder / f"{name}.scp"


def unfused(system: str) -> str:
    """Return the name that a fused system has in each of its parts."""
    return system.removeprefix("fused-")
