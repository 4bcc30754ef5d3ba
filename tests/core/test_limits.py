"""Small files that ask for too much, in a process with little memory and time."""

import re
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import neurun
from neurun_cpu.kernels.weights import PackedWeights
from support.flow import FlowNetwork
from support.network import Network

SCRIPT = """
import resource, sys
import numpy as np, neurun
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40,) * 2)
for path in sys.argv[1:]:
    try:
        session = neurun.load(path, threads=1)
        print(session.run(*(np.ones(x.shape, x.dtype) for x in session.inputs))[0].shape)
    except neurun.Error as error:
        print(type(error).__name__, error)
"""


def calls(net, levels, each):
    """Each subgraph runs the next one `each` times."""
    graphs = [net, *(net.subgraph() for _ in range(levels))]
    options = {"options": "StableHLOCompositeOptions"}
    for graph in graphs:
        x = graph.data(1)
        for _ in range(each if graph is not graphs[-1] else 0):
            options["decompositionSubgraphIndex"] = graph.index + 1
            x = graph.op("STABLEHLO_COMPOSITE", [x], graph.like(x), **options)
        graph.returns(x)
    return net.finish()


def tiled(net, x, count):
    return net.op("TILE", [x, net.constant([count], "int64")], net.result([1]))


def wide(net, x, count, tensors):
    parts = [tiled(net, x, count) for _ in range(tensors)]
    return net.finish(net.op("ADD_N", parts, net.result([1])))


def one_buffer_many_times(net):
    shape, first = [1 << 20], net.constant(np.zeros(1 << 19, np.int8))
    fields = {"type": schema.TensorType.INT4, "buffer": net.graph.tensors[first.index].buffer}
    return net.finish(*(net.tensor(shape, "int8", scale=1.0, **fields) for _ in range(4000)))


def sparse_and_huge(net):
    indices = {"arraySegmentsType": 1, "arraySegments": schema.Int32VectorT([0, 1])}
    indices |= {"arrayIndicesType": 1, "arrayIndices": schema.Int32VectorT([0])}
    level = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR, **indices)
    x = net.constant([1], "float32")
    vars(net.graph.tensors[x.index]).update(
        shape=[2**31 - 1], sparsity=schema.SparsityParametersT([0], None, [level])
    )
    return net.finish(x)


def many_outputs(net):
    x = net.data(1)
    return net.finish(*(tiled(net, x, 1 << 31) for _ in range(10)))


def huge_state(net):
    states = [net.tensor([1 << 30, 4], isVariable=True) for _ in range(5)]
    return net.finish(*states)


def signatures_that_each_compute_a_constant(net):
    for number in range(16):
        graph = net.subgraph()
        graph.returns(y := tiled(graph, graph.fixed(1), 50 << 20))
        graph.signature({}, {"y": y}, f"s{number}")
    return net.finish(net.data(1))


CASES = [
    (signatures_that_each_compute_a_constant, r"^\(1,\)"),
    (lambda net: calls(net, 30, each=2), "limit of 250,000 ops"),
    (lambda net: calls(net, 40, each=1), "nest deeper than the limit of 32"),
    (lambda net: calls(net, 32, each=1), r"^\(1,\)"),
    (lambda net: net.finish(tiled(net, net.data(1), 1 << 62)), "limit of 16 GiB"),
    (lambda net: wide(net, net.data(1), 1 << 31, tensors=9), "GiB at once"),
    (lambda net: wide(net, net.fixed(1), 1 << 31, tensors=9), "GiB at once"),
    (
        lambda net: wide(net, net.data(1), 1 << 27, tensors=4),
        "more memory than this process|at once",
    ),
    (
        lambda net: net.finish(tiled(net, net.data(1), 1 << 29)),
        "more memory than this process|at once",
    ),
    (one_buffer_many_times, "expands past the limit"),
    (sparse_and_huge, "expands past the limit"),
    (many_outputs, "GiB at once"),
    (huge_state, "GiB at once"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="sets limits on the process")
def test_each_is_refused_by_name(tmp_path):
    paths = [tmp_path / f"{i}.tflite" for i in range(len(CASES))]
    for path, (build, _) in zip(paths, CASES, strict=True):
        path.write_bytes(build(FlowNetwork()))
    done = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line, (_, cause) in zip(done.stdout.splitlines(), CASES, strict=True):
        assert re.search(cause, line)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_signatures_pack_the_weights_that_they_share_once(dtype, monkeypatch):
    packs, pack = [], PackedWeights.pack
    monkeypatch.setattr(PackedWeights, "pack", lambda *x: packs.append(x) or pack(*x))
    net = Network()
    values = net.rng.normal(size=(32, 40)).astype(dtype)
    stored = net.graph.tensors[net.constant(values).index]
    for rows, graph in enumerate([net, net.subgraph()], 1):
        x, weights = graph.data(rows, 40), graph.tensor(values.shape, dtype, buffer=stored.buffer)
        if dtype == "float16":
            weights = graph.op("DEQUANTIZE", [weights], graph.result(values.shape))
        y = graph.op(
            "FULLY_CONNECTED", [x, weights, None], graph.result([rows, 32]), "FullyConnectedOptions"
        )
        graph.returns(y)
        graph.signature({"x": x}, {"y": y}, f"rows{rows}")
    for rows, runner in enumerate(neurun.load(net.finish()).signatures.values(), 1):
        np.testing.assert_allclose(runner.run(np.eye(rows, 40))[0], values.T[:rows])
    assert len(packs) == 1
