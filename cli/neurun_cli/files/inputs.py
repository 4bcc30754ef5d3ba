"""The INPUT arguments, as arrays for a model."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np

from neurun import OperandInfo
from neurun.ir import STRING, Array
from neurun_cli.files import FileError, images, read_text, sounds
from neurun_cli.files.images import Normalization
from neurun_cli.files.metadata import Metadata, TensorMetadata

_ARRAYS = {".npy", ".npz"}


@dataclass
class Feed:
    """The arguments of one run. Of a sound, `positional` has the first window."""

    positional: list[Array] = field(default_factory=list)
    named: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # one for each file
    image_size: tuple[int, int] | None = None  # the width and height of the file
    windows: dict[int, Array] = field(default_factory=dict)  # of each sound, by position
    edges: Array | None = None  # of those windows, in seconds

    def window(self, number: int) -> list[Array]:
        """`positional`, with a later window of each sound."""
        return [
            self.windows[position][number] if position in self.windows else array
            for position, array in enumerate(self.positional)
        ]


def usable_suffixes(infos: Sequence[OperandInfo], metadata: Metadata) -> set[str]:
    suffixes = set(_ARRAYS)
    for index, info in enumerate(infos):
        if info.dtype == STRING:
            suffixes.add(".txt")
        elif sounds.takes_sound(info, metadata.input(index)):
            suffixes |= sounds.SUFFIXES
        if images.image_axes(info):
            suffixes |= images.SUFFIXES
    return suffixes


def group_into_runs(paths: Sequence[Path], inputs: int) -> list[Sequence[Path]]:
    if inputs == 1 or all(path.suffix.lower() == ".npz" for path in paths):
        return [[path] for path in paths]
    if len(paths) != inputs:
        raise FileError(
            f"the model has {inputs} inputs, and got {len(paths)} files; "
            "give a file for each, or a .npz file with them all"
        )
    return [paths]


def read_inputs(
    paths: Sequence[Path],
    infos: Sequence[OperandInfo],
    normalization: Normalization | None = None,
    metadata: Metadata | None = None,
) -> Feed:
    feed = Feed()
    for index, (path, info) in enumerate(zip(paths, infos, strict=False)):
        suffix, stated = path.suffix.lower(), (metadata or Metadata()).input(index)
        if suffix in _ARRAYS:
            _add_arrays(feed, path, info, len(infos))
        elif info.dtype == STRING:
            _add_text(feed, path, info)
        elif suffix == ".txt" and not images.image_axes(info):
            raise FileError(
                f"input {info} takes numbers, not text; "
                "tokenise the text as in training, and give the result as a .npy file"
            )
        elif suffix in sounds.SUFFIXES or (
            sounds.takes_sound(info, stated) and not images.image_axes(info)
        ):
            _add_sound(feed, path, info, stated)
        else:
            picture = images.read_image(path, info, normalization, stated)
            feed.positional.append(picture.array)
            feed.notes.append(picture.note)
            feed.image_size = feed.image_size or picture.size
    return feed


def _add_sound(feed: Feed, path: Path, info: OperandInfo, metadata: TensorMetadata) -> None:
    sound = sounds.read_sound(path, info, metadata)
    if feed.edges is not None and len(feed.edges) != len(sound.edges):
        raise FileError("the sounds differ in length")
    feed.windows[len(feed.positional)], feed.edges = sound.windows, sound.edges
    feed.positional.append(sound.windows[0])
    feed.notes.append(sound.note)


def _add_text(feed: Feed, path: Path, info: OperandInfo) -> None:
    text = read_text(path).removesuffix("\n")
    strings = [text] if info.size == 1 else text.split("\n")
    shape = info.shape if len(strings) == info.size else (len(strings),)
    feed.positional.append(np.array([item.encode() for item in strings], object).reshape(shape))
    feed.notes.append(f"{len(strings)} string{'s' * (len(strings) > 1)}")


def _add_arrays(feed: Feed, path: Path, info: OperandInfo, inputs: int) -> None:
    arrays = _read_arrays(path)
    note = ", ".join(f"{x.dtype} {list(x.shape)}" for x in arrays.values())
    if list(arrays) == ["arr_0"] and (1, *arrays["arr_0"].shape) == info.shape:
        arrays, note = {"arr_0": arrays["arr_0"][np.newaxis]}, f"{note}, as a batch of one"
    # np.savez numbers the arrays that it is given without names.
    if len(arrays) == inputs == 1 or list(arrays) == [f"arr_{i}" for i in range(len(arrays))]:
        feed.positional += arrays.values()
    else:
        feed.named |= arrays
    feed.notes.append(note)


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise FileError(f"cannot read it: {error.strerror or error}") from error
    except (EOFError, MemoryError, TokenError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError("it is damaged, or not a file of numbers saved by NumPy") from error
    return {name: np.asarray(array) for name, array in arrays.items()}
