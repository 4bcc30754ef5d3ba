"""An image file, as the array that a model's input takes."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from neurun import OperandInfo
from neurun.ir import Array
from neurun_cli.files import FileError

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Normalization:
    """real = (pixel - mean) / std, for all channels or for each."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if 0 in (self.std or ()) or not all(
            map(math.isfinite, (self.mean or ()) + (self.std or ()))
        ):
            raise FileError("--mean and --std must be finite, and --std must not be 0")

    def for_input(self, info: OperandInfo) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """By default, pixels span -1 to 1 on a float input, and the range of a quantised one."""
        if self.mean or self.std:
            return self.mean or (0,), self.std or (1,)
        if info.quantization:
            limits = np.iinfo(info.dtype)
            per_pixel = (limits.max - limits.min) / 255
            mean = (info.quantization.zero_point - limits.min) / per_pixel
            return (mean,), (1 / (info.quantization.scale * per_pixel),)
        return ((127.5,), (127.5,)) if info.dtype.kind == "f" else ((0,), (1,))


def read_image(
    path: Path, info: OperandInfo, normalization: Normalization | None = None
) -> tuple[Array, str]:
    """The array, and what was done to the image in words."""
    vertical, horizontal, channel_axis = _image_axes(info)
    channels = info.shape[channel_axis]
    image = _decode(path, _MODES[channels])
    height = image.height if vertical in info.open_axes else info.shape[vertical]
    width = image.width if horizontal in info.open_axes else info.shape[horizontal]
    pixels = np.asarray(image.resize((width, height)), np.float64).reshape(height, width, channels)
    mean, std = (normalization or Normalization()).for_input(info)
    if not {len(mean), len(std)} <= {1, channels}:
        raise FileError(f"--mean and --std take one number, or one for each of {channels} channels")
    reals = (pixels - mean) / std
    reals = reals.transpose(2, 0, 1) if channel_axis < vertical else reals
    reals = reals[np.newaxis] if len(info.shape) == 4 else reals
    note = (
        f"{image.width}x{image.height} image resized to {width}x{height} {image.mode}, "
        f"normalised as (pixel - {_listed(mean)}) / {_listed(std)}"
    )
    if info.quantization:
        return info.quantization.quantize(reals, info.dtype), f"{note}, quantised to {info.dtype}"
    if info.dtype.kind in "iu":
        reals = np.rint(reals).clip(np.iinfo(info.dtype).min, np.iinfo(info.dtype).max)
    return reals.astype(info.dtype), note


def _image_axes(info: OperandInfo) -> tuple[int, int, int]:
    """Those of the height, the width and the channels."""
    if len(info.shape) in (3, 4):
        first, middle, last = range(len(info.shape))[-3:]
        for axes in [(first, middle, last), (middle, last, first)]:
            if info.shape[axes[2]] in _MODES and (axes[2] == 0 or axes[2] not in info.open_axes):
                return axes
    raise FileError(f"input {info} is not shaped like an image; give it a .npy file")


def _decode(path: Path, mode: str) -> Image.Image:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except UnidentifiedImageError as error:
        raise FileError("it is not an image, a .npy file or a .npz file") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FileError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from error
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip instead of scale
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":  # as a viewer shows it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _listed(numbers: tuple[float, ...]) -> str:
    text = ", ".join(f"{number:.6g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"
