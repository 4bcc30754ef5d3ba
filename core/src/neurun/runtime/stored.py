"""Keeps a model's prepared graphs and plans in the cache, so that a later `load` skips the work."""

import logging
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from blake3 import blake3

from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import HOST, Plan, RunRegion
from neurun.compiler.state import PureGraph, Variable
from neurun.frontend import Contents
from neurun.ir import Graph, Model
from neurun.plugin import ExecutionBuilder, KernelBuilder, StoredStage, TensorBuilder
from neurun.plugin.discovery import Plugins, source_stamp
from neurun.runtime import archive

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """All that is made from the model's files."""

    model: Model  # whose graphs have only their inputs and outputs
    graphs: Mapping[Graph, PureGraph]
    variables: list[Variable]
    initializers: list[PureGraph]
    plans: dict[Graph, Plan | None] = field(default_factory=dict)  # for the shapes in the file


class Shelf:
    """The cache's entry for one model, its settings and all the code that compiles it.

    Any fault here costs only time.
    """

    def __init__(
        self,
        contents: Contents,
        compiler: Compiler,
        kernels: Mapping[str, KernelBuilder],
        plugins: Plugins,
    ) -> None:
        self._files = [file.data for file in contents.files]
        self._compiler, self._cache = compiler, plugins.cache("programs")
        self._key = None
        fingerprints = [generator.fingerprint for generator in compiler.generators.values()]
        # Nothing tells when a caller's own kernel, and so its shapes or its expansion, has changed.
        if self._files and not (kernels or compiler.chooser or None in fingerprints):
            digests = [blake3(data).hexdigest() for data in self._files]
            model = digests, contents.wiring, contents.extra_outputs
            code = [source_stamp(__name__), *(plugin.stamp for plugin in plugins.all)]
            versions = sys.version, np.__version__
            self._key = repr((model, compiler.settings, fingerprints, code, versions))
        # What belongs to this process is stored by name.
        self._named: dict[object, object] = {"host": HOST}
        self._named |= {("memory", n): x.tensor_builder for n, x in compiler.generators.items()}
        self._named |= {("kernel", id): x for p in plugins.all for id, x in p.kernels.items()}
        self._names = {id(value): name for name, value in self._named.items()}

    def take(self) -> Prepared | None:
        if not self._key or (data := self._cache.get_aligned(self._key)) is None:
            return None
        try:
            prepared, weights = archive.restore(data, self._files, self._named.__getitem__)
        except Exception:
            logger.info("cannot use the cached program", exc_info=True)
            return None
        for name, store in weights.items():
            self._compiler.weights[name].merge(store)
        result: Prepared = prepared
        return result

    def put(self, prepared: Prepared) -> None:
        if not self._key or not self._cache.is_usable:
            return
        plans = {graph: plan and _storable(plan) for graph, plan in prepared.plans.items()}
        value = replace(prepared, plans=plans), self._compiler.weights
        try:
            self._cache.put(self._key, *archive.dump(value, self._files, self._name_of))
        except Exception:
            logger.info("cannot cache the program", exc_info=True)

    def _name_of(self, value: Any) -> object:
        name = self._names.get(id(value))
        if name is None and not {KernelBuilder, TensorBuilder}.isdisjoint(type(value).__mro__):
            raise TypeError(f"{value!r} belongs to this session")
        return name


def _storable(plan: Plan) -> Plan:
    steps = (
        replace(x, stage=_left_out)
        if isinstance(x, RunRegion) and not isinstance(x.stage, StoredStage)
        else x
        for x in plan.steps
    )
    return replace(plan, steps=tuple(steps))


def _left_out(builder: ExecutionBuilder) -> None:
    raise AssertionError("`Compiler.complete` generates this stage")
