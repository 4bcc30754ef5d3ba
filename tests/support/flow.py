"""Loops, branches and resources, for a Network."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.network import Network


def declared(graph, tensors):
    """Inputs of a subgraph that stand for `tensors`."""
    return [graph.input(x.shape, x.dtype, x.scale, x.zero_point, type=x.type) for x in tensors]


class FlowNetwork(Network):
    def _traced(self, function, arguments):
        graph = self.subgraph()
        results = function(graph, *declared(graph, arguments))
        return graph.returns(*results), results

    def loop(self, cond, body, values):
        """`cond(graph, *values)` gives a tensor, and `body(graph, *values)` a list of them."""
        options = {
            "condSubgraphIndex": self._traced(lambda *xs: [cond(*xs)], values)[0],
            "bodySubgraphIndex": self._traced(body, values)[0],
        }
        outputs = [self.like(x, type=x.type) for x in values]
        return self.op("WHILE", values, outputs, "WhileOptions", **options)

    def branch(self, condition, then, otherwise, arguments):
        (first, results), (second, _) = (self._traced(f, arguments) for f in (then, otherwise))
        options = {"thenSubgraphIndex": first, "elseSubgraphIndex": second}
        outputs = list(map(self.like, results))
        return self.op("IF", [condition, *arguments], outputs, "IfOptions", **options)

    def case(self, index, branches, arguments):
        traced = [self._traced(branch, arguments) for branch in branches]
        outputs = list(map(self.like, traced[0][1]))
        options = {"branchSubgraphIndices": [i for i, _ in traced]}
        inputs = [index, *arguments]
        return self.op("STABLEHLO_CASE", inputs, outputs, "StablehloCaseOptions", **options)

    def composite(self, decomposition, arguments):
        index, results = self._traced(decomposition, arguments)
        options = {
            "name": "test.op",
            "decompositionSubgraphIndex": index,
            "compositeAttributes": [],
        }
        outputs = list(map(self.like, results))
        return self.op(
            "STABLEHLO_COMPOSITE", arguments, outputs, "StableHLOCompositeOptions", **options
        )

    def call_once(self, initialize):
        graph = self.subgraph()
        initialize(graph)
        self.op("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=graph.index)

    def resource(self, builtin, options, **fields):
        handle = self.tensor([1], object, type=schema.TensorType.RESOURCE)
        return self.op(builtin, [], handle, options, **fields)

    def variable(self, name):
        return self.resource("VAR_HANDLE", "VarHandleOptions", container="", sharedName=name)

    def read(self, handle, like):
        return self.op("READ_VARIABLE", [handle], self.like(like))

    def assign(self, handle, value):
        self.op("ASSIGN_VARIABLE", [handle, value], [])

    def plus(self, a, b):
        b = self.constant(b, a.dtype) if isinstance(b, int | float) else b
        return self.op("ADD", [a, b], self.like(a), "AddOptions")

    def less(self, a, b):
        b = self.constant(b, a.dtype) if isinstance(b, int | float) else b
        return self.op("LESS", [a, b], self.tensor(a.shape, bool))

    def integer(self, value):
        return self.constant(value, np.int32)
