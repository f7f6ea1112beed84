"""What run.sh calls: `configure`, once, and then `refresh` for each line of a step.

Other code learns about an experiment through `layout.Experiment`. `refresh` imports no numpy, so a rerun with nothing
to do is quick.
"""
