"""A model's output, for people."""

from dataclasses import replace

import numpy as np

from neurun import OperandInfo
from neurun.ir import STRING, Array
from neurun_cli.files.labels import Labels

_MAX_ROWS = 16  # of a batch


def describe_output(info: OperandInfo, array: Array, labels: Labels | None, top: int) -> str:
    """The best classes if it looks like scores, and otherwise its range. Values are dequantised."""
    title = f"output {replace(info, shape=array.shape)}"
    if array.size == 0 or array.dtype.kind == "c":
        return title
    if array.dtype == STRING:  # as Python spells them, so that none can steer the terminal
        texts = (repr(item.decode(errors="replace")) for item in array.flat[:_MAX_ROWS])
        return f"{title}: {', '.join(texts)}{', ...' * (array.size > _MAX_ROWS)}"
    values = info.quantization.dequantize(array) if info.quantization else array.astype(np.float64)
    rows: Array = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    if len(rows) > (_MAX_ROWS if labels or values.ndim == 2 else 1):
        with np.errstate(all="ignore"):
            return (
                f"{title}: from {values.min():.6g} to {values.max():.6g}, mean {values.mean():.6g}"
            )
    lines = [title]
    for number, scores in enumerate(rows):
        if len(rows) > 1:
            lines.append(f" row {number}")
        for index in np.argsort(-scores, kind="stable")[:top].tolist():
            name = labels.get(index, "") if labels else ""
            lines.append(f"  {scores[index]:10.4g}  [{index}] {name}".rstrip())
    return "\n".join(lines)
