"""Ops that choose among a detector's overlapping boxes."""

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import (
    require_dtype,
    require_rank,
    require_same_dtype,
    require_size,
    sizes,
)


class NonMaxSuppression(Op):
    """Inputs begin with (boxes, scores, limit, overlap threshold, score threshold).

    A box is two opposite corners. The lists that come out are padded to the limit with zeros.
    """

    def output_shapes(self, node: Node) -> list[Shape]:
        boxes, scores, limit, *settings = node.inputs
        indices, *chosen_scores, count = node.outputs
        require_rank(scores, 1)
        if boxes.shape != (*scores.shape, 4):
            raise ModelError(f"tensor {boxes} must have 4 values for each one in tensor {scores}")
        require_same_dtype(boxes, scores, *settings, *chosen_scores)
        for setting in settings:
            require_size(setting, 1)
        require_dtype(indices, "int32")
        require_dtype(count, "int32")
        return [tuple(sizes(limit, 1))] * (len(node.outputs) - 1) + [()]


class NonMaxSuppressionV4(NonMaxSuppression):
    """Outputs are (indices, count)."""

    builtin = "NON_MAX_SUPPRESSION_V4"
    required_inputs = 5
    output_count = 2


class NonMaxSuppressionV5(NonMaxSuppression):
    """A last input, sigma, makes overlaps lower a score. Outputs are (indices, scores, count)."""

    builtin = "NON_MAX_SUPPRESSION_V5"
    required_inputs = 6
    output_count = 3
