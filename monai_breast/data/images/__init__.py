"""The one image reader: PNG, JPEG, DICOM file or series, NIfTI and NRRD. For MRI, see `mri` and `diffusion`."""

from pathlib import Path

from monai_breast.data.images.dicom import read_dicom
from monai_breast.data.images.image import Geometry, Image, reading
from monai_breast.data.images.pictures import read_picture
from monai_breast.data.images.volumes import VOLUME_ENDINGS, read_volume_file
from monai_breast.errors import InputError

__all__ = ["Geometry", "Image", "read_image"]

_READERS = (((".png", ".jpg", ".jpeg"), read_picture), (VOLUME_ENDINGS, read_volume_file))


def read_image(path: str | Path, *, series: str | None = None, allow_gaps: bool = False) -> Image:
    """Read a file, or a folder of DICOM files. DICOM is recognised by content, whatever its name.

    Args:
        path: The file or folder.
        series: A SeriesNumber or SeriesInstanceUID, to choose among several in a folder.
        allow_gaps: Whether a series may have missing slices.

    Raises:
        InputError: If the image is damaged, ambiguous or too large.
    """
    path = Path(path)
    reader = next((read for endings, read in _READERS if path.name.lower().endswith(endings)), None)
    with reading(path):
        image = reader(path) if reader and not path.is_dir() else read_dicom(path, series)
        if image.gaps and not allow_gaps:
            raise InputError(
                f"slices are missing: {'; '.join(image.gaps)}. Export the series again, or, if these slices were "
                "chosen on purpose, list them in the 'slices' column."
            )
    return image
