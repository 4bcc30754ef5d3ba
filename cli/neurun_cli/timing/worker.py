"""The program that `bench` starts for each measurement: `python worker.py JOB RESULT`.

It imports only the runtime that it measures, so that the time and the memory are that runtime's.
"""

import json
import pickle
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

_FEWEST_RUNS, _MOST_RUNS = 5, 2_000_000
_WARMING_SHARE = 0.2

Run = Callable[[], object]


def _neurun(
    neurun: Any, model: str, backends: str, threads: int, inputs: Sequence[Any], named: Any
) -> Run:
    run = neurun.load(model, backends=backends, threads=threads).run
    return (lambda: run(*inputs, **named)) if named else (lambda: run(*inputs))


def _litert(
    litert: Any, model: str, threads: int, inputs: Sequence[Any], named: Mapping[str, Any]
) -> Run:
    """From arrays to new arrays, as neurun is timed."""
    interpreter = litert.Interpreter(model, num_threads=threads)
    details, feed = interpreter.get_input_details(), []
    by_name = {x["name"]: x for x in details}
    pairs = [*zip(details, inputs, strict=False), *((by_name[k], x) for k, x in named.items())]
    for detail, value in pairs:
        if value.shape != tuple(detail["shape"]):
            interpreter.resize_tensor_input(detail["index"], value.shape)
        feed.append((detail["index"], value.astype(detail["dtype"], copy=False)))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> object:
        for index, value in feed:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def _peak_bytes() -> int | None:
    """The most that has been resident. `getrusage` would count the parent's too, on Linux."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def _times(run: Run, seconds: float, fewest: int) -> Sequence[float]:
    times, end = array("d"), 0.0
    deadline = perf_counter() + seconds
    while len(times) < fewest or (end < deadline and len(times) < _MOST_RUNS):
        start = perf_counter()
        run()
        end = perf_counter()
        times.append(end - start)
    return times


def _measure(seconds: float, backends: str | None, **job: Any) -> dict[str, Any]:
    """With no `backends`, of LiteRT. With no `seconds`, only as far as the first result."""
    before, start = _peak_bytes(), perf_counter()
    module = import_module("neurun" if backends else "ai_edge_litert.interpreter")
    imported = perf_counter()
    run = _neurun(module, backends=backends, **job) if backends else _litert(module, **job)
    run()
    result: dict[str, Any] = {"first_result_seconds": perf_counter() - imported}
    result["import_seconds"] = imported - start
    run()  # some runtimes allocate late; after this, the list of times would count too
    after = _peak_bytes()
    result["memory_bytes"] = after and before and after - before
    if seconds:
        _times(run, seconds * _WARMING_SHARE, 1)
        times = np.asarray(_times(run, seconds, _FEWEST_RUNS))
        result |= {f"p{n}_seconds": float(np.percentile(times, n)) for n in (50, 90, 99)}
        result |= {"runs": len(times), "runs_per_second": float(len(times) / times.sum())}
    return result


def main(job: Path, result: Path) -> None:
    with job.open("rb") as file:  # a second copy of the inputs would raise the peak to start from
        arguments = pickle.load(file)
    try:
        found = _measure(**arguments)
    except Exception as error:
        found = {"error": str(error) or repr(error)}
        found["is_due_to_inputs"] = type(error).__name__ == "InputError"
    result.write_text(json.dumps(found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
