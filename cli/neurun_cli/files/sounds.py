"""A sound file, as the windows that a model's input takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurun import OperandInfo
from neurun.ir import Array
from neurun_cli.files import FileError
from neurun_cli.files.metadata import TensorMetadata

SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
MAX_SAMPLES = 1 << 28


@dataclass(frozen=True)
class Sound:
    windows: Array  # the model's input, once for each window
    edges: Array  # when each window starts and when the sound ends, in seconds
    note: str  # what was done to it


def takes_sound(info: OperandInfo, metadata: TensorMetadata) -> bool:
    """A row of samples. A row of 8-bit values is far more often a flattened spectrogram."""
    if metadata.content == "audio":
        return info.dtype.kind in "fiu"
    is_row = info.size == max(info.shape, default=1)
    return is_row and (info.dtype.kind == "f" or info.dtype == np.int16)


def read_sound(path: Path, info: OperandInfo, metadata: TensorMetadata) -> Sound:
    if not takes_sound(info, metadata):
        raise FileError(
            f"input {info} does not look like a waveform; "
            "compute the features that it was trained on, and give them as a .npy file"
        )
    channels = metadata.channels or 1
    samples, rate, note = _decode(path, channels, metadata.sample_rate)
    shape = _window_shape(info, len(samples), channels)
    size = int(np.prod(shape))
    if size == 0 or size % channels:
        raise FileError(f"input {info} cannot hold {channels} channels of sound")
    windows = _stored(np.pad(samples.ravel(), (0, -samples.size % size)), info).reshape(-1, *shape)
    step = size // channels
    edges = np.minimum(np.arange(len(windows) + 1) * step, len(samples)) / rate
    note += f", in {len(windows)} window{'s' * (len(windows) > 1)} of {step / rate:.4g} s"
    if not metadata.sample_rate:
        note += "; the model states no sample rate, so give --sample-rate if it needs another"
    return Sound(windows, edges, note)


def _decode(path: Path, channels: int, rate: int) -> tuple[Array, int, str]:
    """Samples from -1 to 1, with a column for each channel; their rate; and what was done."""
    import soundfile  # these take as long to import as a small model takes to load
    import soxr

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            recorded, rate = file.samplerate, rate or file.samplerate
            if file.frames * max(file.channels, channels * rate / recorded) > MAX_SAMPLES:
                raise FileError(f"it needs more than {MAX_SAMPLES:,} samples; cut it into parts")
            samples = file.read(file.frames, "float32", always_2d=True)
    except OSError as error:
        raise FileError(f"cannot read it: {error.strerror or error}") from error
    except soundfile.LibsndfileError as error:
        raise FileError(f"cannot read it as sound: {error.error_string}") from error
    if not np.isfinite(samples).all():
        raise FileError("some of its samples are not finite numbers")
    note = f"{len(samples) / recorded:.2f} s of sound at {recorded} Hz"
    if samples.shape[1] != channels:
        note += f", mixed from {samples.shape[1]} to {channels} channel{'s' * (channels > 1)}"
        samples = samples.mean(1, keepdims=True).repeat(channels, 1)
    if rate != recorded:
        note += f", resampled to {rate} Hz"
        samples = soxr.resample(samples, recorded, rate)
    if not len(samples):
        raise FileError("it has no samples")
    return samples, rate, note


def _window_shape(info: OperandInfo, frames: int, channels: int) -> tuple[int, ...]:
    """A model that leaves the length open takes the whole sound at once."""
    shape = list(info.shape)
    longest = max(shape, default=1)
    if channels == 1 and (open_axes := [axis for axis in info.open_axes if shape[axis] == longest]):
        shape[open_axes[-1]] = frames
    return tuple(shape) or (frames,)


def _stored(samples: Array, info: OperandInfo) -> Array:
    if info.quantization or info.dtype.kind == "f":
        return info.quantize(samples)
    limits = np.iinfo(info.dtype)  # PCM, which spans its type
    half = (limits.max - limits.min + 1) / 2
    levels = np.rint(samples.astype(np.float64) * half + (limits.min + half))
    stored: Array = levels.clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(info.dtype)
    return stored
