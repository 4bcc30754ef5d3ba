"""Takes a backend through the cases."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from traceback import format_exception

from neurun.errors import BackendError, SettingError, choices
from neurun.ir import Node, Op, ops
from neurun.plugin import CompileContext
from neurun.plugin.discovery import Plugins
from neurun.runtime.session import Session
from neurun.settings import Settings
from neurun.testing.case import Case
from neurun.testing.families import GENERATORS
from neurun.testing.report import Coverage, Fault, FaultKind, Report
from neurun.testing.survey import REFERENCE, Survey, placements, program
from neurun.testing.trial import CALLERS, Found, Trial


class Suite:
    def __init__(self, backend: str, effort: float = 1, threads: int = 1) -> None:
        if not effort > 0:
            raise SettingError(f"effort must be positive, not {effort}")
        self.backend, self._effort = backend, effort
        self._plugins = plugins = Plugins()
        if not any(REFERENCE in plugin.backends for plugin in plugins.all):
            raise BackendError(
                f"the conformance suite compares with backend {REFERENCE!r}, which is not "
                f"installed; add it with `pip install neurun-cpu`{plugins.failures()}"
            )
        self._settings = Settings(tuple(dict.fromkeys([backend, REFERENCE])), threads)
        context = CompileContext(self._settings)
        self._generator = plugins.create_backend(backend, context)
        self._survey = Survey(plugins.create_backend(REFERENCE, context))
        self._coverage: dict[str, Coverage] = {}

    def offers(self, name: str) -> Iterator[tuple[Case, list[Node]]]:
        """The op's cases that `reference` takes, each with the nodes that a backend is offered."""
        for case in GENERATORS[name].cases(self._effort):
            nodes = self._survey.nodes(case.graph)
            # The core offers most ops on quantised int32 as plain int32, which has its own cases.
            own = (x for x in nodes if x.op.name == name and not _is_control_flow(x))
            if nodes and all(node.type == case.type for node in own):
                yield case, nodes

    def check(self, names: Iterable[str]) -> Report:
        report, names = Report(self.backend), list(names)
        with ThreadPoolExecutor(CALLERS) as callers:
            for name in names:
                for case in self._taken(name, report):
                    report.faults += filter(None, [self._fault(case, callers)])
        report.coverage = self.coverage(names)
        return report

    def coverage(self, names: Iterable[str]) -> Coverage:
        total = Coverage()
        for name in names:
            if name not in self._coverage:
                list(self._taken(name, Report(self.backend)))
            total.include(self._coverage[name])
        return total

    def _taken(self, name: str, report: Report) -> Iterator[Case]:
        """The cases of which the backend takes any node."""
        coverage = Coverage()
        for case, nodes in self.offers(name):
            own = [node for node in nodes if node.op.name == name]
            # Control flow is the core's job, so it counts only for a backend that wants it.
            coverage.offered |= {(name, x.type) for x in own if not _is_control_flow(x)}
            try:
                placed = placements(nodes, self.backend, self._generator)
            except Exception as error:
                report.faults.append(_raised(error, case))
                continue
            taken = [node for node in nodes if placed[node].backend == self.backend]
            pairs = {(name, node.type) for node in own if node in taken}
            coverage.include(Coverage(pairs, pairs, cases=int(bool(taken))))
            if taken:
                yield case
            elif not report.reason:
                reason = placed[nodes[0]].rejections[self.backend]
                report.reason = reason.replace(nodes[0].op.name, "<op>")
        self._coverage[name] = coverage

    def _fault(self, case: Case, callers: Executor) -> Fault | None:
        def load() -> Session:
            return Session(program(case.graph, self._settings, self._plugins))

        trial = Trial(case, program(case.graph, Settings((REFERENCE,)), self._plugins), load)
        try:
            trial.run(callers)
        except Found as found:
            return found.fault
        except Exception as error:
            return _raised(error, case)
        return None


def _is_control_flow(node: Node) -> bool:
    return isinstance(node.op, ops.ControlFlow)


def _raised(error: Exception, case: Case) -> Fault:
    lines = format_exception(error.__cause__ or error, limit=-3, chain=False)
    context = [f"{error}\n"] if error.__cause__ else []
    return Fault(FaultKind.RAISED, "".join(context + lines).rstrip(), case)


def op_names(ops: Iterable[str | type[Op]] | str | None = None) -> list[str]:
    """Checks the names. Without any, it gives all of them."""
    if ops is None:
        return sorted(GENERATORS)
    given = [ops] if isinstance(ops, str) else ops
    names = [op if isinstance(op, str) else op.__name__ for op in given]
    for name in names:
        if name not in GENERATORS:
            raise SettingError(f"no cases are of op {name!r}; {choices(name, GENERATORS)}")
    return names


def idleness(backend: str, coverage: Coverage) -> list[Fault]:
    """A backend that takes nothing has no wrong results, and still must not pass."""
    detail = f"backend {backend!r} takes none of the cases, so nothing was checked"
    return [] if coverage.cases else [Fault(FaultKind.TAKES_NOTHING, detail)]


def check_backend(
    name: str, ops: Iterable[str | type[Op]] | None = None, *, effort: float = 1, threads: int = 1
) -> Report:
    """Checks the backend on these ops, or on all ops and on "graphs" of several."""
    report = Suite(name, effort, threads).check(op_names(ops))
    report.faults = report.faults or idleness(name, report.coverage)
    return report


def cases(op: str | type[Op], *, effort: float = 1) -> Iterator[Case]:
    """The cases of an op or of "graphs"; or the one with an id, such as "Add-float32-3"."""
    name, *rest = op.split("-") if isinstance(op, str) else [op.__name__]
    (name,) = op_names(name)
    if not rest:
        return (case for case, _ in Suite(REFERENCE, effort).offers(name))
    generator, (type, _, seed) = GENERATORS[name], "-".join(rest).partition("-")
    case = generator.case(type, int(seed)) if type in generator.types and seed.isdigit() else None
    if case is None:
        raise SettingError(f"no case has the id {op!r}")
    return iter([case])
