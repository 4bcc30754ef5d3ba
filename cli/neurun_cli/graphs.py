"""The graph that `--signature` chooses."""

import neurun
from neurun.ir import Graph, Model


def chosen_graph(model: Model, signature: str | None) -> Graph:
    if not signature:
        return model.main
    if signature not in model.signatures:
        listed = ", ".join(map(repr, model.signatures)) or "none"
        raise neurun.SettingError(f"no signature is named {signature!r}; the model has {listed}")
    return model.signatures[signature].graph
