"""i-vector/PLDA speaker verification with LDA or SVDA. To use a trained system, see `svda.api`."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# The folder with run.sh: inside the package when installed from a wheel, above it in a checkout.
RECIPE = PACKAGE / "share" if (PACKAGE / "share").is_dir() else PACKAGE.parent
