"""An image file, as the array that a model's input takes."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from neurun import OperandInfo
from neurun.ir import Array
from neurun_cli.files import FileError
from neurun_cli.files.metadata import TensorMetadata

_KINDS = "avif bmp gif jfif jpeg jpg pgm png ppm tif tiff webp"
SUFFIXES = {f".{name}" for name in _KINDS.split()}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_DAMAGE = (OSError, SyntaxError, TypeError, ValueError, struct.error, Image.DecompressionBombError)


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


@dataclass(frozen=True)
class Picture:
    array: Array
    size: tuple[int, int]  # the upright file's width and height
    note: str  # what was done to it


def _normalization(
    info: OperandInfo, given: Normalization, metadata: TensorMetadata
) -> tuple[tuple[float, ...], tuple[float, ...], str]:
    """The mean, the deviation, and where they come from."""
    if given.mean or given.std:
        return given.mean or (0,), given.std or (1,), ""
    if _suits(metadata, info):
        return metadata.mean, metadata.std, " from the model's metadata"
    return *_default_normalization(info), " by default (see --mean)"


def _suits(metadata: TensorMetadata, info: OperandInfo) -> bool:
    """Some integer models state numbers that are not for their input, and take raw pixels."""
    mean, std = metadata.mean, metadata.std
    if not (mean and std and all(std) and all(map(math.isfinite, mean + std))):
        return False
    if not info.quantization:
        return info.dtype.kind == "f"
    limits = np.iinfo(info.dtype)
    lowest, highest = info.dequantize(np.array([limits.min, limits.max], info.dtype))
    return bool(0.5 < (255 / abs(std[0])) / (highest - lowest) < 2)


def _default_normalization(info: OperandInfo) -> tuple[tuple[float], tuple[float]]:
    """Pixels span -1 to 1 on a float input, and the range of a quantised one."""
    if info.quantization:
        limits = np.iinfo(info.dtype)
        per_pixel = (limits.max - limits.min) / 255
        mean = (info.quantization.zero_point - limits.min) / per_pixel
        return (mean,), (1 / (info.quantization.scale * per_pixel),)
    return ((127.5,), (127.5,)) if info.dtype.kind == "f" else ((0,), (1,))


def read_image(
    path: Path,
    info: OperandInfo,
    normalization: Normalization | None = None,
    metadata: TensorMetadata | None = None,
) -> Picture:
    if not (axes := image_axes(info)):
        raise FileError(f"input {info} is not shaped like an image; give it a .npy file")
    vertical, horizontal, channel_axis = axes
    channels = info.shape[channel_axis]
    image = _decode(path, _MODES[channels])
    height = image.height if vertical in info.open_axes else info.shape[vertical]
    width = image.width if horizontal in info.open_axes else info.shape[horizontal]
    pixels = np.asarray(image.resize((width, height)), np.float64).reshape(height, width, channels)
    mean, std, origin = _normalization(
        info, normalization or Normalization(), metadata or TensorMetadata()
    )
    if not {len(mean), len(std)} <= {1, channels}:
        raise FileError(f"--mean and --std take one number, or one for each of {channels} channels")
    reals = (pixels - mean) / std
    reals = reals.transpose(2, 0, 1) if channel_axis < vertical else reals
    reals = reals[np.newaxis] if len(info.shape) == 4 else reals
    note = (
        f"{image.width}x{image.height} image resized to {width}x{height} {image.mode}, "
        f"normalised as (pixel - {_listed(mean)}) / {_listed(std)}{origin}"
    )
    if info.quantization:
        return Picture(info.quantize(reals), image.size, f"{note}, quantised to {info.dtype}")
    if info.dtype.kind in "iu":
        reals = np.rint(reals).clip(np.iinfo(info.dtype).min, np.iinfo(info.dtype).max)
    return Picture(reals.astype(info.dtype), image.size, note)


def image_axes(info: OperandInfo) -> tuple[int, int, int] | None:
    """Those of the height, the width and the channels."""
    if len(info.shape) in (3, 4):
        first, middle, last = range(len(info.shape))[-3:]
        for axes in [(first, middle, last), (middle, last, first)]:
            if info.shape[axes[2]] in _MODES and (axes[2] == 0 or axes[2] not in info.open_axes):
                return axes
    return None


def _decode(path: Path, mode: str) -> Image.Image:
    try:
        with Image.open(path) as file:
            return _converted(ImageOps.exif_transpose(file), mode)
    except UnidentifiedImageError as error:
        raise FileError(
            "it is not an image in a known format, a .npy file or a .npz file"
        ) from error
    except _DAMAGE as error:
        raise FileError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from error


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "F":
        raise FileError("its pixels are floats, whose range is unknown; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip instead of scale
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":  # as a viewer shows it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _listed(numbers: tuple[float, ...]) -> str:
    text = ", ".join(f"{number:.6g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"
