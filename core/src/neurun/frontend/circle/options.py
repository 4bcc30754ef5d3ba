"""The option tables that circle adds. They have no bindings among our dependencies."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from flatbuffers.number_types import BoolFlags, Float32Flags, Int8Flags, Int32Flags

OP_NAMES = {
    -2: "INSTANCE_NORM",
    -3: "BCQ_FULLY_CONNECTED",
    -4: "BCQ_GATHER",
    -5: "GRU",
    -6: "RMS_NORM",
    -7: "ROPE",
    -8: "RUN_MODEL",
    -9: "ATTENTION",
}
# In the order of their slots. Each defaults to zero.
_OPTIONS = {
    "INSTANCE_NORM": {"Epsilon": Float32Flags, "FusedActivationFunction": Int8Flags},
    "BCQ_FULLY_CONNECTED": {"WeightsHiddenSize": Int32Flags, "FusedActivationFunction": Int8Flags},
    "BCQ_GATHER": {"InputHiddenSize": Int32Flags, "Axis": Int32Flags},
    "GRU": {"FusedActivationFunction": Int8Flags, "ReturnSequences": BoolFlags},
    "RMS_NORM": {"Epsilon": Float32Flags},
    "ROPE": {"Mode": Int32Flags},
}


def own_options(operator: Any) -> Any:
    """The operator's options in the bindings' form, if their table is one of circle's."""
    # The tag of an op's table is its code, as an unsigned byte.
    fields = _OPTIONS.get(OP_NAMES.get(operator.BuiltinOptionsType() - 256, ""))
    if not (fields and (table := operator.BuiltinOptions())):
        return None
    getters = {
        name: partial(table.GetSlot, 4 + 2 * position, 0, flags)
        for position, (name, flags) in enumerate(fields.items())
    }
    return SimpleNamespace(**getters)
