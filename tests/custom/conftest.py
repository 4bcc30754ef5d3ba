import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.builder import ModelBuilder


@pytest.fixture
def one_op():
    """Writes a model of one custom op. Options are a dict, or a list for a C struct of integers.

    An input is an array like those to come, or that and a (scale, zero point). An output is a type,
    or a (shape, type): neurun derives the shapes, and some of LiteRT's kernels do not.
    """

    def write(id, inputs, outputs=("float32",), options=None):
        model, tensors = ModelBuilder(), []
        for given in inputs:
            array, *coding = given if isinstance(given, tuple) else [given]
            tensors.append(model.input(array.shape, array.dtype, *coding))
        results = [model.tensor(*(x if isinstance(x, tuple) else [(), x])) for x in outputs]
        if isinstance(options, list):
            userdata = np.array(options, "<i4").tobytes()
        else:
            userdata = flexbuffers.Dumps(options or {})
        return model.finish(*model.custom(id, tensors, results, userdata))

    return write


@pytest.fixture
def model(published_models):
    """Reads a published model by name. `edit` may change its main graph."""

    def read(name, edit=None):
        content = next(published_models.glob(f"*/{name}.tflite")).read_bytes()
        if edit is None:
            return content
        unpacked, builder = schema.ModelT.InitFromPackedBuf(content, 0), flatbuffers.Builder(0)
        edit(unpacked.subgraphs[0])
        builder.Finish(unpacked.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    return read
