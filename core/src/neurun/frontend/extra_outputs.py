"""Adds tensors from inside the main graph to its outputs."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from neurun.errors import SettingError
from neurun.ir import Model, Operand


def with_extra_outputs(model: Model, wanted: Sequence[str | int]) -> Model:
    """Each is a tensor's name, or its index in the file."""
    found = defaultdict[str | int | None, list[Operand]](list)
    for operand in model.main.operands():
        found[operand.info.name].append(operand)
        found[operand.info.index].append(operand)
    for key in wanted:
        if key not in found:
            names = [name for name in found if isinstance(name, str)]
            close = difflib.get_close_matches(key, names, n=1) if isinstance(key, str) else []
            advice = f"did you mean {close[0]!r}?" if close else "`neurun inspect --ops` lists them"
            raise SettingError(f"extra_outputs: the main graph uses no tensor {key!r}; {advice}")
        if len(found[key]) > 1:
            others = [x.info.index if isinstance(key, str) else x.info.name for x in found[key]]
            raise SettingError(f"extra_outputs: several tensors are {key!r}; give one of {others}")
    main = replace(model.main, outputs=(*model.main.outputs, *(found[key][0] for key in wanted)))
    signatures = {
        key: replace(signature, graph=main) if signature.graph is model.main else signature
        for key, signature in model.signatures.items()
    }
    return replace(model, main=main, signatures=signatures)
