"""i-vector/PLDA speaker verification with LDA or SVDA. To use a trained system, see `svda.api`."""

import os
from pathlib import Path

# ONNX Runtime and huggingface_hub report to their makers unless these are set before they are imported. Every tool,
# job and use of the API passes here first, and the programs that they start inherit the variables.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

PACKAGE = Path(__file__).resolve().parent
# The folder with run.sh: inside the package when installed from a wheel, above it in a checkout.
RECIPE = PACKAGE / "share" if (PACKAGE / "share").is_dir() else PACKAGE.parent
