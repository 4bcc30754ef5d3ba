"""LiteRT's reference kernels, and how close to them an answer must be."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import neurun


def litert(model, *inputs, kernels="BUILTIN_REF"):
    return litert_runs(model, [inputs], kernels)[0]


def litert_runs(model, feeds, kernels="BUILTIN_REF"):
    """The outputs for each feed in turn, on one interpreter, so that state carries over."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType[kernels]
    )
    results = []
    for feed in feeds:
        details = list(zip(interpreter.get_input_details(), feed, strict=True))
        # On Arm, resizing a scalar crashes LiteRT.
        resized = [(d, array) for d, array in details if tuple(d["shape"]) != array.shape]
        for detail, array in resized:
            interpreter.resize_tensor_input(detail["index"], array.shape)
        if resized or not results:
            interpreter.allocate_tensors()
        for detail, array in details:
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
        )
    return results


def assert_close(actual, expected, steps=0):
    """Floats within 2e-5 of the largest value, integers within `steps`, and the rest equal.

    Floats of 16 bits are within one unit in the last place of the largest value.
    """
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        if theirs.dtype.kind in "SO":
            assert (ours.dtype, ours.tolist()) == (object, theirs.tolist())
            continue
        assert ours.dtype == theirs.dtype
        if ours.dtype.kind in "fcV":
            precision = {"float16": 2**-10, "bfloat16": 2**-7}.get(ours.dtype.name, 2e-5)
            wide = np.complex128 if ours.dtype.kind == "c" else np.float64
            ours, theirs = ours.astype(wide), theirs.astype(wide)
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=precision * size)
        elif steps and ours.dtype.kind in "iu" and ours.dtype.itemsize == 1:
            np.testing.assert_allclose(ours.astype(int), theirs.astype(int), rtol=0, atol=steps)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_like_litert(model, *feeds, kernels="BUILTIN_REF"):
    """Runs the feeds in turn. `reference` gives LiteRT's integers, and `cpu` is within a step."""
    expected = litert_runs(model, feeds, kernels)
    for backend, steps in [("reference", 0), ("cpu", 1)]:
        session = neurun.load(model, backends=backend, threads=1)
        for feed, outputs in zip(feeds, expected, strict=True):
            assert_close(session.run(*feed), outputs, steps)
