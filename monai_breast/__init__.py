"""MONAI Bundles for leak-free breast imaging studies."""

import os

__version__ = "0.1.0"

# These libraries report usage unless told not to.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
