"""Getting MONAI Label 0.8.5 to run beside NumPy 2 and pydicom 3.

It requires `pydicom-seg`, which needs NumPy 1 and fails to import under pydicom 3. So it is installed without its
requirements, and an empty module stands in for that one, which only converts DICOM SEG for DICOMweb datastores.
"""

import subprocess
import sys
from importlib.util import find_spec
from types import ModuleType

from monai_breast.errors import InputError
from monai_breast.serving.code_copy import extra_requirements


def install() -> None:
    for arguments in (extra_requirements("label"), ["--no-deps", "monailabel==0.8.5"]):
        if subprocess.run([sys.executable, "-m", "pip", "install", "--no-warn-conflicts", *arguments]).returncode:
            raise InputError("pip could not install MONAI Label; its reason is above.")


def require_installed() -> None:
    """Call this before importing MONAI Label's server."""
    if not find_spec("monailabel"):
        raise InputError("MONAI Label is not installed. Run: monai-breast label --install")
    sys.modules.setdefault("pydicom_seg", ModuleType("pydicom_seg"))
