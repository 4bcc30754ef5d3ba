"""The INPUT arguments, as arrays for a model."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np

from neurun import OperandInfo
from neurun.ir import Array
from neurun_cli.files import FileError
from neurun_cli.files.images import Normalization, read_image


@dataclass
class Feed:
    positional: list[Array] = field(default_factory=list)
    named: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # one for each file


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
    paths: Sequence[Path], infos: Sequence[OperandInfo], normalization: Normalization
) -> Feed:
    feed = Feed()
    for path, info in zip(paths, infos, strict=False):
        if path.suffix.lower() not in (".npy", ".npz"):
            array, note = read_image(path, info, normalization)
            feed.positional.append(array)
            feed.notes.append(note)
            continue
        arrays = _read_arrays(path)
        # np.savez numbers the arrays that it is given without names.
        if len(arrays) == len(infos) == 1 or list(arrays) == [
            f"arr_{i}" for i in range(len(arrays))
        ]:
            feed.positional += arrays.values()
        else:
            feed.named |= arrays
        feed.notes.append(", ".join(f"{x.dtype} {list(x.shape)}" for x in arrays.values()))
    return feed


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
