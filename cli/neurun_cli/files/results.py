"""Saves outputs as the model gives them: quantised ones stay integers."""

import os
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neurun import OperandInfo
from neurun.ir import Array
from neurun_cli.files import FileError


def result_paths(
    target: Path, runs: Sequence[Sequence[Path]], outputs: Sequence[OperandInfo]
) -> list[Path]:
    """A file for each run. It refuses now whatever would lose data later."""
    kind = target.suffix.lower()
    if kind in (".npy", ".npz") and len(runs) > 1:
        raise FileError(f"{len(runs)} runs cannot share one file; give --output a folder")
    if kind not in ("", ".npy", ".npz") and not target.is_dir():
        raise FileError(f"--output takes a .npy file, a .npz file or a folder, not {str(target)!r}")
    if kind == ".npy" and len(outputs) > 1:
        raise FileError(f"the model has {len(outputs)} outputs; give --output a .npz file")
    names = _result_names([run[0] for run in runs])
    paths = [target] * len(runs) if kind in (".npy", ".npz") else [target / name for name in names]
    taken = {path.resolve(): f"the input {str(path)!r}" for run in runs for path in run}
    for path, run in zip(paths, runs, strict=True):
        if path.resolve() in taken:
            raise FileError(f"saving {str(path)!r} would overwrite {taken[path.resolve()]}")
        taken[path.resolve()] = f"the result for {str(run[0])!r}"
    return paths


def _result_names(inputs: Sequence[Path]) -> list[str]:
    """They keep as much of the inputs' folders, and their suffixes, as tells them apart."""
    whole = [Path(os.path.normpath(path.absolute())) for path in inputs]
    try:
        top = os.path.commonpath([path.parent for path in whole])
        paths = [path.relative_to(top) for path in whole]
    except ValueError:  # they are on several drives
        paths = [Path(path.name) for path in whole]
    stems = [str(path.parent / path.stem) for path in paths]
    uses = Counter(map(str.lower, stems))
    return [
        f"{stem if uses[stem.lower()] == 1 else path}.npz"
        for stem, path in zip(stems, paths, strict=True)
    ]


def save_outputs(path: Path, infos: Sequence[OperandInfo], arrays: Sequence[Array]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, _portable(arrays[0]))
                return
            # np.savez would take an output called "file" for its own argument.
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in zip(_keys(infos), arrays, strict=True):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, _portable(array))
    except OSError as error:
        raise FileError(f"cannot write {str(path)!r}: {error.strerror}") from error


def _portable(array: Array) -> Array:
    """NumPy would pickle strings, and forget what bfloat16 and float8 are."""
    return array.astype({"O": "S", "V": "float32"}.get(array.dtype.kind, array.dtype), copy=False)


def _keys(infos: Sequence[OperandInfo]) -> list[str]:
    """The outputs' names, unless they repeat or could lead out of the archive when unpacked."""
    names = [info.name for info in infos]
    plain = all(name.isprintable() and name[:1] not in "/" and ".." not in name for name in names)
    return (
        names
        if plain and len(set(names)) == len(names)
        else [f"arr_{i}" for i in range(len(names))]
    )
