"""What a model says about itself: TFLite Model Metadata, and the zip that follows the model.

The numbers of the slots are the positions of the fields in metadata_schema.fbs.
"""

import json
import mmap
import zipfile
import zlib
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from neurun_cli.files.flatbuffer import DAMAGE, Allowance, Fields

MAX_BYTES = 8 << 20  # of the metadata and the files that it names, once unpacked

_CONTENTS = {1: "feature", 2: "image", 3: "bounding box", 4: "audio"}
_NORMALIZATION = 1
_AXIS_LABELS, _VALUE_LABELS = 2, 3
_ZIP_DAMAGE = (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class TensorMetadata:
    name: str = ""
    description: str = ""
    content: str = ""  # "feature", "image", "bounding box" or "audio"
    mean: tuple[float, ...] = ()  # the model takes (x - mean) / std
    std: tuple[float, ...] = ()
    sample_rate: int = 0
    channels: int = 0  # of audio
    box_order: tuple[int, ...] = ()  # where left, top, right and bottom are, if those are fractions
    labels: tuple[str, ...] = ()
    labels_name_values: bool = False  # they name the tensor's values, and not its last axis


@dataclass(frozen=True)
class PackedFile:
    name: str
    size: int


@dataclass(frozen=True)
class Metadata:
    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    inputs: tuple[TensorMetadata, ...] = ()  # may be fewer than the model has: see `input`
    outputs: tuple[TensorMetadata, ...] = ()
    files: tuple[PackedFile, ...] = ()
    problem: str = ""  # why it was passed over, if it was

    def input(self, index: int) -> TensorMetadata:
        return self.inputs[index] if index < len(self.inputs) else TensorMetadata()

    def output(self, index: int) -> TensorMetadata:
        return self.outputs[index] if index < len(self.outputs) else TensorMetadata()


def read_metadata(path: str | PathLike[str]) -> Metadata:
    """Empty if the model has none or is a package. It never raises: see `Metadata.problem`.

    It reads neither the graphs nor the weights, so the model's size does not matter.
    """
    try:
        return _Reader(Path(path)).read() if Path(path).is_file() else Metadata()
    except (*DAMAGE, *_ZIP_DAMAGE) as error:
        return Metadata(problem=f"the model's metadata is damaged, and was passed over: {error}")


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._allowance = Allowance(MAX_BYTES)
        self._packed: dict[str, zipfile.ZipInfo] = {}

    def read(self) -> Metadata:
        with (
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            if data[4:8] not in (b"TFL3", b"CIR0"):
                return Metadata()
            raw = _named_buffer(Fields(data, self._allowance), "TFLITE_METADATA")
        if zipfile.is_zipfile(self._path):
            with zipfile.ZipFile(self._path) as archive:
                self._packed = {entry.filename: entry for entry in archive.infolist()}
        files = tuple(PackedFile(name, entry.file_size) for name, entry in self._packed.items())
        return replace(self._model(raw) if raw else self._ultralytics(), files=files)

    def _ultralytics(self) -> Metadata:
        """Its exporter packs a dictionary. Its models take pixels from 0 to 1."""
        stated = json.loads(self._text("metadata.json")) if "metadata.json" in self._packed else {}
        if not (isinstance(stated, dict) and {"names", "imgsz"} <= set(stated)):
            return Metadata()
        names = dict(stated["names"])
        labels = tuple(str(names.get(str(index), "")) for index in range(len(names)))
        return Metadata(
            description=str(stated.get("description", "")),
            version=str(stated.get("version", "")),
            author=str(stated.get("author", "")),
            license=str(stated.get("license", "")),
            inputs=(TensorMetadata(content="image", mean=(0.0,), std=(255.0,)),),
            outputs=(TensorMetadata(labels=labels),),
        )

    def _model(self, raw: bytes) -> Metadata:
        if raw[4:8] != b"M001":
            raise ValueError("it does not start as TFLite Model Metadata does")
        root = Fields(raw, self._allowance)
        main = root.children(3)[:1]
        return Metadata(
            name=root.text(0),
            description=root.text(1),
            version=root.text(2),
            author=root.text(4),
            license=root.text(5),
            inputs=tuple(self._tensor(entry) for graph in main for entry in graph.children(2)),
            outputs=tuple(self._tensor(entry) for graph in main for entry in graph.children(3)),
        )

    def _tensor(self, table: Fields) -> TensorMetadata:
        tensor = TensorMetadata(table.text(0), table.text(1))
        if content := table.child(3):
            tensor = _with_content(tensor, _CONTENTS.get(content.number(0), ""), content.child(1))
        for unit in table.children(4):
            if unit.number(0) == _NORMALIZATION and (options := unit.child(1)):
                tensor = replace(tensor, mean=_floats(options, 0), std=_floats(options, 1))
        for file in table.children(6):  # the first is the default, and the others are translations
            kind, name = file.number(2), file.text(0)
            if kind in (_AXIS_LABELS, _VALUE_LABELS) and name in self._packed:
                labels = tuple(map(str.strip, self._text(name).rstrip().split("\n")))
                return replace(tensor, labels=labels, labels_name_values=kind == _VALUE_LABELS)
        return tensor

    def _text(self, name: str) -> str:
        entry = self._packed[name]
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the other methods without a limit on the size.
            raise ValueError(f"{name!r} is neither stored nor deflated")
        self._allowance.spend(entry.file_size)
        with zipfile.ZipFile(self._path) as archive, archive.open(entry) as file:
            return file.read(entry.file_size).decode("utf-8-sig", errors="replace")


def _named_buffer(model: Fields, name: str) -> bytes:
    for entry in model.children(6):
        if entry.text(0) == name:
            buffer = model.item(4, entry.number(1, "Uint32"))
            # A model of over 2 GB keeps its buffers after the flatbuffer.
            start, size = buffer.number(1, "Uint64"), buffer.number(2, "Uint64")
            return buffer.raw(0) or buffer.span(start, size)
    return b""


def _with_content(tensor: TensorMetadata, kind: str, properties: Fields | None) -> TensorMetadata:
    tensor = replace(tensor, content=kind)
    if properties and kind == "audio":
        rate, channels = properties.number(0, "Uint32"), properties.number(1, "Uint32")
        return replace(tensor, sample_rate=rate, channels=channels)
    if properties and kind == "bounding box":
        is_fractions_of_edges = (properties.number(1), properties.number(2)) == (1, 0)
        order = tuple(np.frombuffer(properties.raw(0, 4), "<u4").tolist()) or (0, 1, 2, 3)
        if is_fractions_of_edges and sorted(order) == [0, 1, 2, 3]:
            return replace(tensor, box_order=order)
    return tensor


def _floats(table: Fields, slot: int) -> tuple[float, ...]:
    """In the fewest digits that give the same float32."""
    return tuple(float(str(number)) for number in np.frombuffer(table.raw(slot, 4), "<f4"))
