"""Times neurun beside LiteRT and OpenVINO, NumPy in to NumPy out, and prints a Markdown table.

    pip install ai-edge-litert openvino matplotlib
    python benchmarks/peers.py [--threads 1,2] [--backends opencl] [--chart FILE] MODEL...

Machines are noisy, so the runtimes take turns, and only the ratios within one run mean anything.
"""

import argparse
import contextlib
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from chart import draw
from peak import peaks

import neurun

TURNS = 5
TURN_SECONDS = 0.08

Call = Callable[[], Iterable[np.ndarray]]


def litert_call(path: Path, inputs: list[np.ndarray], threads: int, kernels: str = "AUTO") -> Call:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType[kernels]
    interpreter = Interpreter(
        str(path), num_threads=threads, experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    slots = [detail["index"] for detail in interpreter.get_input_details()]
    feed = list(zip(slots, inputs, strict=True))
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> Iterable[np.ndarray]:
        for slot, array in feed:
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in results]

    return call


def openvino_call(path: Path, inputs: list[np.ndarray], threads: int) -> Call:
    sys.modules["openvino.tools.ovc"] = None  # keeps its telemetry from starting
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(dict(enumerate(list(array.shape) for array in inputs)))
    # Left alone, it computes float models in bfloat16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    feed = [
        (tensor.data, array) for tensor, array in zip(request.input_tensors, inputs, strict=True)
    ]

    def call() -> Iterable[np.ndarray]:
        for own, array in feed:
            np.copyto(own, array)
        return request.infer(share_outputs=True).values()

    return call


def random_input(info: neurun.OperandInfo, rng: np.random.Generator) -> np.ndarray:
    if info.dtype.kind == "f":
        return rng.uniform(-1, 1, info.shape).astype(info.dtype)
    highest = 3 if info.dtype.itemsize >= 4 else 255  # wide integers are indices and counts
    return rng.integers(0, highest + 1, info.shape).astype(info.dtype)


def milliseconds(calls: list[Call]) -> list[float]:
    """For each call, the median over its turns of the median time in a turn."""
    turns = [[] for _ in calls]
    for _ in range(TURNS):
        for call, medians in zip(calls, turns, strict=True):
            time.sleep(0.05)  # the workers of the runtime before are still spinning
            count = int(TURN_SECONDS / min(timeit.repeat(call, number=1, repeat=2))) + 3
            medians.append(statistics.median(timeit.repeat(call, number=1, repeat=count)))
    return [1e3 * statistics.median(medians) for medians in turns]


def is_right(call: Call, path: Path, inputs: list[np.ndarray]) -> bool:
    """Whether each output is within twice the distance between LiteRT's own kernel sets."""
    sets = []
    for kernels in ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"):
        with contextlib.suppress(RuntimeError):
            sets.append(litert_call(path, inputs, 1, kernels)())
    for result, *answers in zip(call(), *sets, strict=True):
        step = result.dtype.itemsize < 4
        result, *answers = (x.ravel().astype(float) for x in (result, *answers))
        spread = max(np.linalg.norm(a - b) for a in answers for b in answers)
        allowed = 2 * spread + 1e-4 * np.linalg.norm(answers[0]) + 1e-6
        errors = [result - answer for answer in answers]
        if not any(np.linalg.norm(x) <= allowed or np.abs(x).max() <= step for x in errors):
            return False
    return True


class Row(NamedTuple):
    ours: float
    litert: float
    openvino: str  # in brackets if its answer is wrong, and then it does not count
    ratio: float
    share: float  # of the peak


def compare(path: Path, backends: str, threads: int, peak: dict[str, float]) -> Row:
    session = neurun.load(path, backends=backends, threads=threads)
    rng = np.random.default_rng(0)
    inputs = [random_input(info, rng) for info in session.inputs]
    calls, counts = [lambda: session.run(*inputs), litert_call(path, inputs, threads)], False
    with contextlib.suppress(RuntimeError):  # it reads only part of the format
        openvino = openvino_call(path, inputs, threads)
        counts = is_right(openvino, path, inputs)
        calls.append(openvino)
    ours, litert, *other = milliseconds(calls)
    shown = "-" if not other else f"{other[0]:.3g}" if counts else f"({other[0]:.3g})"
    least = sum(x.multiply_adds / peak.get(x.type, peak["float32"]) for x in session.placements)
    return Row(
        ours, litert, shown, min([litert, *other * counts]) / ours, 1e3 * least / threads / ours
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", default="1,2", help="the times shown are for the first")
    parser.add_argument("--backends", default="cpu")
    parser.add_argument("--chart", type=Path, help="a picture to write, such as speed.svg")
    arguments = parser.parse_args()
    peak, ratios = peaks(), {int(threads): [] for threads in arguments.threads.split(",")}
    print("Peak of one core, in GMAC/s:", ", ".join(f"{k} {v / 1e9:.0f}" for k, v in peak.items()))
    print("\n| model | neurun (ms) | LiteRT (ms) | OpenVINO (ms) | share of peak |", end="")
    print(
        "".join(f" ratio on {n} |" for n in ratios), "|---|" + "--:|" * (4 + len(ratios)), sep="\n"
    )
    for path in arguments.models:
        rows = [compare(path, arguments.backends, threads, peak) for threads in ratios]
        cells = [
            f"{rows[0].ours:.3g}",
            f"{rows[0].litert:.3g}",
            rows[0].openvino,
            f"{rows[0].share:.0%}",
        ]
        for row, column in zip(rows, ratios.values(), strict=True):
            column.append(row.ratio)
            cells.append(f"{row.ratio:.2f}")
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
    means = "".join(f" **{statistics.geometric_mean(x):.2f}** |" for x in ratios.values())
    print(f"| **geometric mean** | | | | |{means}")
    if arguments.chart:
        draw([path.stem for path in arguments.models], ratios, arguments.chart)


if __name__ == "__main__":
    main()
