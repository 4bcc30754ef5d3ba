"""Writes TFLite Model Metadata. A table is a dictionary from a field's slot to its value."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def normalised(mean, std):
    return {
        3: {0: np.uint8(2)},
        4: [{0: np.uint8(1), 1: {0: np.float32(mean), 1: np.float32(std)}}],
    }


def audio(rate, channels=1):
    return {3: {0: np.uint8(4), 1: {0: np.uint32(rate), 1: np.uint32(channels)}}}


def boxes(order):
    return {3: {0: np.uint8(3), 1: {0: np.uint32(order), 1: np.uint8(1)}}}


def labelled(file="labels.txt", values=False):
    return {6: [{0: file, 2: np.uint8(3 if values else 2)}]}


def metadata_bytes(inputs=(), outputs=(), about=None):
    builder, written = flatbuffers.Builder(0), {}

    def write(value):
        if id(value) not in written:  # so an object that is listed twice is stored once
            written[id(value)] = write_new(value)
        return written[id(value)]

    def write_new(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            offsets = list(map(write, value))
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        offsets = {slot: write(x) for slot, x in value.items() if not isinstance(x, np.generic)}
        builder.StartObject(8)
        for slot, x in value.items():
            if slot in offsets:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
            else:
                getattr(builder, f"Prepend{x.dtype.name.title()}Slot")(slot, int(x), 0)
        return builder.EndObject()

    builder.Finish(write({**(about or {}), 3: [{2: list(inputs), 3: list(outputs)}]}), b"M001")
    return bytes(builder.Output())


def with_metadata(model, metadata, files=None):
    tree = schema.ModelT.InitFromPackedBuf(model)
    tree.metadata = [schema.MetadataT("TFLITE_METADATA", len(tree.buffers))]
    tree.buffers.append(schema.BufferT(np.frombuffer(metadata, np.uint8)))
    builder = flatbuffers.Builder(0)
    builder.Finish(tree.Pack(builder), b"TFL3")
    return with_files(bytes(builder.Output()), files or {})


def with_files(model, files):
    stream = io.BytesIO(model)
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()
