"""A plugin with a backend for each kind of fault. Each takes only float32 RELU and ADD."""

import ctypes
import itertools
import threading

import numpy as np

from neurun.ir import Activation, ops
from neurun.plugin import StageGenerator, hookimpl


def beside(array, index):
    """The element at any index, as C would reach it."""
    return ctypes.c_float.from_address(array.ctypes.data + 4 * index)


class Sound(StageGenerator):
    def reject(self, node):
        if not isinstance(node.op, ops.Relu | ops.Add) or node.op.name.startswith("Stablehlo"):
            return f"it has no {node.op.name}"
        return None if node.type == "float32" else "it takes only float32"

    def generate(self, region):
        def stage(builder):
            tensors = {x: builder.host_tensor(x) for x in (*region.inputs, *region.outputs)}

            @np.errstate(all="ignore")
            def run():
                arrays = {operand: tensor.buffer for operand, tensor in tensors.items()}
                for node in region.nodes:
                    inputs = [arrays.get(x, x.value) for x in node.inputs]
                    output = arrays.setdefault(node.output, np.empty(node.output.shape, "f"))
                    self.compute(node, inputs, output)

            builder.append(run)

        return stage

    def compute(self, node, inputs, output):
        activation = getattr(node.op, "activation", Activation.RELU)
        output[...] = np.clip(sum(inputs), *activation.value)


class Then(Sound):
    """Right, until `spoil` has run."""

    def compute(self, node, inputs, output):
        super().compute(node, inputs, output)
        if output.size:
            self.spoil(inputs, output.reshape(-1))


class WrongValue(Then):
    def spoil(self, inputs, output):
        output[-1] += 0.01


class WrongOnTails(Then):
    def spoil(self, inputs, output):
        if inputs[0].shape[-1:] > (32,):
            output[-1] = -1


class LosesNaN(Then):
    def spoil(self, inputs, output):
        output[np.isnan(output)] = 0


class WritesBefore(Then):
    def spoil(self, inputs, output):
        beside(output, -1).value = 0


class WritesAfter(Then):
    def spoil(self, inputs, output):
        beside(output, output.size + 2).value = 0


class WritesAfterInput(Then):
    def spoil(self, inputs, output):
        beside(inputs[0], inputs[0].size).value = 0


class ReadsAfter(Then):
    """Times zero, so that only NaN shows."""

    def spoil(self, inputs, output):
        output[-1] += 0 * beside(inputs[0], inputs[0].size).value


class ChangesInput(Then):
    def spoil(self, inputs, output):
        inputs[0].flat[0] = 77


class ChangesConstant(Sound):
    def compute(self, node, inputs, output):
        super().compute(node, inputs, output)
        for operand in node.inputs:
            if operand.is_constant and operand.info.size:
                beside(operand.constant, 0).value = 77


class Staged(Sound):
    """Computes into an array of its own, and has `deliver` fill the output."""

    def compute(self, node, inputs, output):
        result = np.empty_like(output)
        super().compute(node, inputs, result)
        self.deliver(result.reshape(-1), output.reshape(-1))


class SkipsLast(Staged):
    def deliver(self, result, output):
        output[:-1] = result[:-1]


class Accumulates(Staged):
    def deliver(self, result, output):
        output[...] = output / 2 + result


class KeepsState(Staged):
    def __init__(self):
        self.runs = itertools.count()

    def deliver(self, result, output):
        output[...] = result + next(self.runs)


class SharesScratch(Staged):
    """Off the main thread it waits for company, so the callers overlap for certain."""

    def __init__(self):
        self.company = threading.Barrier(3, timeout=60)

    def deliver(self, result, output):
        self.scratch = result
        if threading.current_thread() is not threading.main_thread():
            self.company.wait()
        output[...] = self.scratch


class StaleInput(Sound):
    def compute(self, node, inputs, output):
        super().compute(node, vars(self).setdefault("first", inputs), output)


class StaleOutput(Sound):
    def compute(self, node, inputs, output):
        super().compute(node, inputs, vars(self).setdefault("first", output))


class FusesAwayOutputs(Sound):
    """Leaves unwritten an output of the region that a later node reads too."""

    def generate(self, region):
        read = {x for node in region.nodes for x in node.inputs}
        kept = tuple(x for x in region.outputs if x not in read)
        return super().generate(type(region)(region.inputs, kept, region.nodes))


class RaisesInReject(Sound):
    def reject(self, node):
        raise KeyError("broken reject")


class RaisesInGenerate(Sound):
    def generate(self, region):
        raise KeyError("broken generate")


class RaisesInRun(Sound):
    def compute(self, node, inputs, output):
        raise KeyError("broken run")


class TakesNothing(Sound):
    def reject(self, node):
        return f"it dislikes {node.op.name}"


@hookimpl
def neurun_stage_generators():
    classes = [x for x in globals().values() if isinstance(x, type) and issubclass(x, Sound)]
    return {kind.__name__: lambda context, kind=kind: kind() for kind in classes}
