"""What run.sh and the steps ask Python to do. Nothing here imports numpy, so a rerun with nothing to do is quick."""
