"""The paper's published figures, for showing beside a run's own."""

# Table 1: speakers and segments, then male models, targets and nontargets in condition 5.
TRAINING = {"train": (5756, 57273), "backend": (1115, 13605)}
TRIALS = {"core": (2426, 353, 13707), "coreext": (5237, 3465, 175873)}
