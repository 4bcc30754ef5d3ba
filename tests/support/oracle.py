"""LiteRT's reference kernels, and how close to them an answer must be."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def litert(model, *inputs, kernels="BUILTIN_REF"):
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType[kernels]
    )
    details = interpreter.get_input_details()
    for detail, array in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != array.shape:  # on Arm, resizing a scalar crashes LiteRT
            interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def assert_close(actual, expected, steps=0):
    """Floats within 2e-5 of the largest value, and integers within `steps`."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind == "f":
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * size)
        else:
            np.testing.assert_allclose(ours.astype(int), theirs.astype(int), rtol=0, atol=steps)
