"""Data movement names what is wrong with its operands."""

import pytest

import neurun
from support.movement import DATA, VALUE, Draw, model_of, run

SEQUENCES = "REVERSE_SEQUENCE", [DATA, [1, 5, 0]], "ReverseSequenceOptions"


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (("GATHER", [DATA, [0, 3]]), {}, "index 3 is outside axis 0, which has size 3"),
        (("GATHER", [DATA, -1]), {}, "index -1 is outside axis 0"),
        (("GATHER_ND", [DATA, [0, 4]]), {}, "index 4 is outside axis 1, which has size 4"),
        (("REVERSE_V2", [DATA, [2]]), {}, "axis 2 is outside"),
        (SEQUENCES, {"seqDim": 1}, "length 5 is outside sequences of 4 steps"),
        (("SCATTER_ND", [[[0], [1], [2]], DATA, [2, 4]]), {}, "index 2 is outside axis 0"),
        (("SPARSE_TO_DENSE", [[5], [5], VALUE, VALUE]), {}, "index 5 is outside axis 0"),
    ],
)
def test_a_bad_index_is_named(op, fields, message):
    d = Draw(runtime=True)
    model = model_of(d, [3, 4], *op, **fields)
    with pytest.raises(neurun.InputError, match=f"op 0 .*{message}"):
        run(model, *d.values)


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (("SQUEEZE", [DATA], "SqueezeOptions"), {"squeezeDims": [1]}, "must have size 1"),
        (("EXPAND_DIMS", [DATA, [0, 1]]), {}, "must have 1 value"),
        (("TRANSPOSE", [DATA, [1, -1]]), {}, "does not name each axis"),
        (("REVERSE_V2", [DATA, [1, -1]]), {}, "twice"),
        (("BROADCAST_TO", [DATA, [3, 5]]), {}, r"cannot be broadcast to \[3, 5\]"),
        (("FILL", [[2, -1], VALUE]), {}, "no size can be negative"),
        (("TILE", [DATA, [2]]), {}, "one value for each axis"),
        (("SLICE", [DATA, [2, 0], [2, 1]]), {}, r"no slice of size \[2, 1\] at \[2, 0\]"),
        (("STRIDED_SLICE", [DATA, [0], [1], [0]]), {}, "stride of 0"),
        (("STRIDED_SLICE", [DATA, *[[1] * 3] * 3]), {}, "cannot be sliced along 3 axes"),
        (("SPLIT", [0, DATA]), {"count": 2}, "no 2 equal parts"),
        (("SPLIT_V", [DATA, [5, -1], 1]), {"count": 2}, r"cannot be split into \[5, -1\]"),
        (("UNPACK", [DATA]), {"count": 2}, "does not make 2 outputs"),
        (("DEPTH_TO_SPACE", [DATA]), {}, "must have rank 4"),
        (("SPACE_TO_BATCH_ND", [DATA, [0], [[0, 0]]]), {}, "must be 1 or more"),
        (("SPACE_TO_BATCH_ND", [DATA, [3], [[0, 1]]]), {}, r"padded to \[5\]"),
        (("BATCH_TO_SPACE_ND", [DATA, [3], [[9, 4]]]), {}, "from an axis of size 12"),
        (("CONCATENATION", [DATA, VALUE]), {}, "may differ only along axis 0"),
        (("PAD", [DATA, [[0, -1], [0, 0]]]), {}, "not two amounts, of 0 or more"),
        (("PADV2", [DATA, [[0, 0], [0, 0]], DATA]), {}, "must have 1 value"),
        (("MIRROR_PAD", [DATA, [[3, 0], [0, 0]]]), {}, "too short to mirror by 3"),
        (("DILATE", [DATA, [1, 0], VALUE]), {}, "each must be 1 or more"),
        (("STABLEHLO_PAD", [DATA, VALUE]), {}, "three amounts for each axis"),
        (("GATHER", [DATA, [0]], "GatherOptions"), {"axis": 1, "batchDims": 1}, "in common"),
        (("GATHER", [DATA, VALUE]), {}, "must hold signed integers"),
        (("GATHER_ND", [DATA, [0, 0, 0]]), {}, "more coordinates than"),
        (SEQUENCES, {}, "both the batch and the sequence"),
        (("SCATTER_ND", [[[0]], DATA, [3, 4]]), {}, r"not a slice of \[3, 4\] for each point"),
        (("DYNAMIC_UPDATE_SLICE", [DATA, VALUE, [0, 0]]), {}, "does not fit into"),
        (("SPARSE_TO_DENSE", [[1], [3, 4], VALUE, VALUE]), {}, "does not list points"),
        (("ONE_HOT", [[1], -2, VALUE, VALUE]), {}, "its depth is -2"),
        (("MATRIX_SET_DIAG", [DATA, DATA]), {}, "diagonals"),
        (("STABLEHLO_GATHER", [DATA, [0]]), {}, "does not hold 0 coordinates"),
    ],
)
def test_a_contradiction_is_refused_at_load(op, fields, message):
    with pytest.raises(neurun.ModelError, match=f"op 0 .*{message}"):
        neurun.load(model_of(Draw(), [3, 4], *op, **fields))
