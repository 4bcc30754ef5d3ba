"""Photos and labels, for the examples that take them."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

import neurun

FLOAT_RANGE = (-1, 1)  # what a float model was trained on; others want (0, 1) or (0, 255)
FORMATS = ["JPEG", "PNG", "BMP", "WEBP"]
MAX_PIXELS = 64_000_000


def read_photo(file: Path | BinaryIO) -> Image.Image:
    """The photo, upright and in RGB. Whatever is wrong with the file, it raises ValueError."""
    try:
        with Image.open(file, formats=FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(photo)
            if upright.mode == "I;16":  # which `convert` would clip
                upright = upright.point(lambda value: value / 257)
            return upright.convert("RGB")
    except Image.UnidentifiedImageError:
        raise ValueError(f"the photo is none of {', '.join(FORMATS)}") from None
    except Exception as error:  # each decoder has its own
        raise ValueError(f"cannot read the photo: {error}") from error


def photo_input(session: neurun.Session) -> neurun.OperandInfo:
    match session.inputs:
        case [neurun.OperandInfo(shape=(1, _, _, 3)) as info]:
            return info
    inputs = ", ".join(map(str, session.inputs))
    raise ValueError(f"the model must take one [1, height, width, 3] photo, not {inputs}")


def as_array(photo: Image.Image, info: neurun.OperandInfo) -> np.ndarray:
    """The photo in the input's size and type. Its pixels span an integer input's whole range."""
    _, height, width, _ = info.shape
    pixels = np.asarray(photo.resize((width, height)))[None]
    if info.dtype.kind == "f":
        black, white = FLOAT_RANGE
    else:
        black, white = info.dequantize([np.iinfo(info.dtype).min, np.iinfo(info.dtype).max])
    return info.quantize(black + pixels * ((white - black) / 255))


def read_labels(path: Path) -> list[str]:
    """One name on each line, less any character that could steer a terminal."""
    lines = path.read_text("utf-8-sig").rstrip().splitlines()
    return ["".join(filter(str.isprintable, line)) for line in lines]
