"""PNG and JPEG."""

from pathlib import Path

import numpy as np
from PIL import Image as pillow
from PIL import ImageOps

from monai_breast.data.images.image import MAX_SLICE_PIXELS, Image, check_size
from monai_breast.errors import InputError


def read_picture(path: Path) -> Image:
    """Read as a viewer shows it, in grey levels from 0 to 255. Deeper pictures keep their precision as fractions."""
    try:
        opened = pillow.open(path, formats=("PNG", "JPEG"))
    except pillow.DecompressionBombError as error:
        raise InputError(f"it is over the limit of {MAX_SLICE_PIXELS:,} pixels.") from error
    with opened:
        check_size(1, opened.height, opened.width)
        opened.draft("L", None)  # a JPEG then decodes only its brightness
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):
        stored = np.asarray(picture)
        # A 16-bit file often holds 8, 10, 12 or 14 bits.
        bits = next(bits for bits in (8, 10, 12, 14, 16) if int(stored.max()) < 2**bits)
        pixels = stored / np.float32(2 ** (bits - 8))
    else:
        pixels = np.asarray(picture.convert("L"))
    return Image(pixels[None], hounsfield=False, numbers=(1,), files=(path,))
