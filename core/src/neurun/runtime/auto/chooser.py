"""Starts every usable backend, and plans each graph by a verdict from the cache or from a race."""

import hashlib
import json
import logging
import platform
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import Plan
from neurun.errors import BackendError, Error, SettingError
from neurun.ir import STRING, Graph, Operand, ops
from neurun.plugin import ByteCache, CompileContext, StageGenerator, WeightStore
from neurun.plugin.discovery import Plugins
from neurun.runtime.auto.race import race
from neurun.runtime.auto.trials import Trials
from neurun.settings import AUTO, Settings, usable_cores

logger = logging.getLogger(__name__)


def start_auto(settings: Settings, plugins: Plugins) -> Compiler:
    """Its list has the default first. That order is for fallbacks, ties and passing shapes."""
    packages = {name: plugin.package for plugin in plugins.all for name in plugin.backends}
    for plugin in plugins.all:
        if plugin.failure:
            logger.info("auto passes over a plugin: %s", plugin.problem)
    default, generators, stores, problems = Settings().backends, {}, {}, []
    for name in sorted(
        {*packages, *settings.selected_backends}, key=lambda x: (x not in default, x)
    ):
        context = CompileContext(settings)
        try:
            generators[name] = plugins.create_backend(name, context)
            stores[name] = context.weights
        except Error as error:
            if name in settings.selected_backends or isinstance(error, SettingError):
                raise
            logger.info("auto passes over backend %r: %s", name, error)
            problems.append(f" ({error})")
    if not generators:
        reasons = "".join(problems) + plugins.failures()
        raise BackendError(f"no backend is usable; add one with `pip install neurun-cpu`{reasons}")
    backends = [(name, packages[name], x.device) for name, x in generators.items()]
    setting = repr((_machine(), settings.threads, settings.executor, backends))
    chooser = _Chooser(plugins.cache(AUTO), setting, stores)
    return Compiler(replace(settings, backends=tuple(generators)), generators, chooser)


class _Chooser:
    def __init__(self, cache: ByteCache, setting: str, stores: Mapping[str, WeightStore]) -> None:
        self._cache, self._setting = cache, setting
        self._unused = dict(stores)  # of the backends that no plan has used

    def __call__(self, compiler: Compiler, graph: Graph, core: StageGenerator) -> Plan:
        trials = Trials(compiler, graph, core)
        key = f"{self._setting} {_fingerprint(trials)}"
        plan = self._remembered(key, trials)
        if plan is None:
            verdict = race(trials)
            logger.info("%s", verdict.report)
            plan = replace(trials.plan(verdict.choice), verdict=verdict.report)
            self._cache.put(key, json.dumps(verdict).encode())
        for backend in {step.backend for step in plan.steps}:
            self._unused.pop(backend, None)
        for store in self._unused.values():
            store.clear()
        return plan

    def _remembered(self, key: str, trials: Trials) -> Plan | None:
        if not (kept := self._cache.get(key)):
            return None
        choice, report = json.loads(kept)
        try:
            return replace(trials.plan(choice), verdict=f"{report} (remembered)")
        except BackendError as error:
            logger.info("auto measures again: %s", error)
            return None


def _machine() -> tuple[object, ...]:
    """Not the host's name, which changes with each container."""
    processor = ""
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        processor = next((x for x in lines if x.startswith(("model name", "CPU part"))), "")
    return platform.system(), platform.machine(), processor or platform.processor(), usable_cores()


def _fingerprint(trials: Trials) -> str:
    """Of the graph with its shapes and weights, and of how each backend would run each node."""
    digest = hashlib.sha256()
    for line in _described(trials.graph):
        digest.update(ascii(line).encode())
    for placements in trials.placements.values():
        digest.update(ascii([(x.backend, x.method) for x in placements.values()]).encode())
    return digest.hexdigest()


def _described(graph: Graph) -> Iterator[object]:
    numbers: dict[Operand, int] = {}

    def operand(x: Operand) -> object:
        if x in numbers:
            return numbers[x]
        numbers[x] = len(numbers)
        has_bytes = x.is_constant and x.dtype != STRING
        content = zlib.crc32(x.constant.ravel().view(np.uint8).data) if has_bytes else None
        return x.type, x.shape, content

    yield [*map(operand, graph.inputs)]
    for node in graph.nodes:
        op = node.op
        if isinstance(op, ops.Custom):
            yield op.id, op.userdata, op.sources
        else:
            yield op.name if isinstance(op, ops.ControlFlow) else op  # a loop is never timed
        yield [*map(operand, (*node.inputs, *node.outputs))]
    yield [*map(operand, graph.outputs)]
