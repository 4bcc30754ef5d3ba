"""Model files and packages to IR."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from neurun.errors import ModelError, located
from neurun.frontend.extra_outputs import with_extra_outputs
from neurun.frontend.model_file import ModelFile, identify
from neurun.frontend.nnpackage.config import read_config
from neurun.frontend.nnpackage.files import Archive, Files, Folder
from neurun.frontend.nnpackage.manifest import Wiring, read_manifest
from neurun.frontend.nnpackage.wiring import join
from neurun.frontend.tflite.allowance import allowance_for
from neurun.ir import Graph, Model
from neurun.limits import check_op_count

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Graph


@dataclass(frozen=True)
class Contents:
    """A private copy of all that a source holds: what a pickled session carries."""

    label: str  # what to call the model in messages
    files: tuple[ModelFile, ...]
    config: Mapping[str, str] = field(default_factory=dict)  # settings that come with it
    wiring: Wiring | None = None  # if there are several files
    graph: Graph | None = None  # in place of files
    extra_outputs: tuple[str | int, ...] = ()

    def parse(self) -> Model:
        model = self._whole()
        return with_extra_outputs(model, self.extra_outputs) if self.extra_outputs else model

    def _whole(self) -> Model:
        if self.graph:
            return Model(self.graph)
        # A manifest may name one file many times.
        with allowance_for(sum({id(file.data): len(file.data) for file in self.files}.values())):
            models = [file.parse() for file in self.files]
        if self.wiring is None:
            return models[0]
        with located(self.label):
            check_op_count(sum(len(model.main.nodes) for model in models))
            return Model(join([model.main for model in models], self.wiring))


def read_model(source: Source) -> Model:
    """The graphs as the file has them, without compiling. The shapes are those that it records."""
    return read_source(source).parse()


def read_source(source: Source) -> Contents:
    if isinstance(source, Graph):
        return Contents("the graph", (), graph=source)
    if isinstance(source, bytes | bytearray | memoryview):
        label, data = "the model data", bytes(source)
        if Archive.starts(data):
            return _read_package(Archive(io.BytesIO(data), label))
        return Contents(label, (ModelFile(label, data),))
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(source).__name__}")
    label, path = repr(os.fspath(source)), Path(source)
    try:
        if folder := Folder.at(path, label):
            return _read_package(folder)
        with path.open("rb") as file:
            if Archive.starts(file.peek()):
                stream = file if file.seekable() else io.BytesIO(file.read())
                return _read_package(Archive(stream, label))
            identify(file.peek(), label)  # before reading a large file of another kind
            return Contents(label, (ModelFile(label, file.read()),))
    except OSError as error:
        raise ModelError(f"cannot read {label}: {error.strerror}") from error


def _read_package(package: Files) -> Contents:
    with located(package.label):
        manifest = read_manifest(package)
        config = read_config(package, manifest)
        data = package.read_models(manifest.models)
    files = tuple(
        ModelFile(f"model {index} ({name!r}) of {package.label}", data[name])
        for index, name in enumerate(manifest.models)
    )
    return Contents(package.label, files, config, manifest.wiring)
