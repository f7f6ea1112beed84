"""An experiment: its settings, its paths, and the run that keeps its files fresh.

Other code learns about one through `layout.Experiment`. The modules that a step calls import no numpy, so a rerun
with nothing to do is quick.
"""
