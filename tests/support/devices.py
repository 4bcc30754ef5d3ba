"""Backends whose costs and queues a test controls. They run the ops that the IR can evaluate."""

from functools import partial

import numpy as np

from neurun.ir import GraphBuilder, ops
from neurun.plugin import StageGenerator, Tensor, TensorBuilder
from neurun.plugin.discovery import Plugin, Plugins


class LazyMemory(TensorBuilder):
    """Does nothing until it is waited for, so that a missing wait gives a wrong answer."""

    on_host = False

    def __init__(self, on_copy=lambda: None):
        self.queue, self.waits, self.on_copy = [], 0, on_copy

    def allocate(self, plan):
        return {x: Tensor(x.info, tensor.buffer) for x, tensor in super().allocate(plan).items()}

    def copy_from_host(self, tensor, source):
        self.enqueue(self.on_copy)
        self.enqueue(partial(np.copyto, tensor.buffer, source))

    def copy_to_host(self, tensor, destination):
        destination[...] = -77
        self.enqueue(self.on_copy)
        self.enqueue(partial(np.copyto, destination, tensor.buffer))

    def enqueue(self, work):
        self.queue.append(work)

    def synchronize(self):
        queue, self.queue = self.queue, []
        self.waits += 1
        for work in queue:
            work()


class PromptMemory(LazyMemory):
    def enqueue(self, work):
        work()


class Fake(StageGenerator):
    """Calls `on_node` as it runs each node."""

    def __init__(self, on_node=lambda node: None, memory=None, takes=lambda node: True):
        self.on_node, self.takes, self.regions = on_node, takes, []
        self.tensor_builder = memory or TensorBuilder()

    def reject(self, node):
        return None if self.takes(node) and node.op.can_evaluate(node) else "not that one"

    def generate(self, region):
        self.regions.append([node.index for node in region.nodes])

        def stage(builder):
            def run():
                values = {x: builder.tensor(x).buffer for x in region.inputs}
                for node in region.nodes:
                    self.on_node(node)
                    inputs = [values.get(x, x.value) for x in node.inputs]
                    values[node.output] = np.array(node.op.evaluate(node, *inputs))
                for operand in region.outputs:
                    builder.tensor(operand).buffer[...] = values[operand]

            memory = self.tensor_builder
            builder.append(run if memory.on_host else partial(memory.enqueue, run))

        return stage


def install_only(monkeypatch, version="1.0", **backends):
    """Each is a backend, or a function of the context that makes one."""
    factories = {name: x if callable(x) else lambda _, x=x: x for name, x in backends.items()}

    def discover():
        plugins = Plugins()
        plugins.all = [Plugin("fake", f"fake {version}", factories)]
        return plugins

    monkeypatch.setattr("neurun.runtime.program.Plugins", discover)


def pin(monkeypatch, backends):
    """Gives the backend of each op, in order."""
    entries = (f"{i}={name}" for i, name in enumerate(backends))
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", ";".join(entries))


X = np.arange(4, dtype=np.int32)


def sums(*operands, outputs=(-1,)):
    """A graph, and its results for X. Op i adds two earlier values, of which 0 is the input."""
    graph = GraphBuilder()
    values, expected = [graph.input(X.shape, X.dtype, name="x")], [X]
    for a, b in operands:
        values.append(graph.apply(ops.Add(), values[a], values[b]))
        expected.append(expected[a] + expected[b])
    return graph.finish(*(values[i] for i in outputs)), [expected[i] for i in outputs]


def chain(length):
    return sums(*((i, i) for i in range(length)))


def assert_gives(session, expected):
    np.testing.assert_array_equal(session.run(X), expected)
