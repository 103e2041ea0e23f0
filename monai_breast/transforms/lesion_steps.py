"""What the dictionary transforms for MRI lesions share."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Transform

from monai_breast.errors import InputError

IMAGE_SEQUENCES = ("ce", "t2", "dwi", "adc")


class LesionTransform(Transform):
    """Works on a lesion whose keys are the manifest's columns, and names its row in any error.

    Steps add to the lesion's `image_doubts`, which every page shows, and to its `facts`, which say how it was read.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        lesion: dict[Any, Any] = {
            **data,
            "image_doubts": list(data.get("image_doubts", ())),
            "facts": dict(data.get("facts", {})),
        }
        try:
            self.change(lesion)
        except InputError as error:
            raise InputError(f"row {lesion['rows'][0]}: {error}" if "rows" in lesion else str(error)) from error
        return lesion

    def change(self, lesion: dict[str, Any]) -> None:
        raise NotImplementedError
