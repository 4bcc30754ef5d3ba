"""Times neurun beside LiteRT and OpenVINO, NumPy in to NumPy out, and prints a Markdown table.

    pip install ai-edge-litert openvino
    python benchmarks/peers.py --threads 2 [--backends opencl] MODEL...

Machines are noisy, so the runtimes take turns, and only the ratios within one run mean anything.
"""

import argparse
import contextlib
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import neurun

TURNS = 5
TURN_SECONDS = 0.08

Call = Callable[[], object]


def litert_call(path: Path, inputs: list[np.ndarray], threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    slots = [detail["index"] for detail in interpreter.get_input_details()]
    feed = list(zip(slots, inputs, strict=True))
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> object:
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

    def call() -> object:
        for own, array in feed:
            np.copyto(own, array)
        return request.infer(share_outputs=True)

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


def compare(path: Path, backends: str, threads: int) -> float:
    start = time.perf_counter()
    session = neurun.load(path, backends=backends, threads=threads)
    loading = time.perf_counter() - start
    rng = np.random.default_rng(0)
    inputs = [random_input(info, rng) for info in session.inputs]
    peers = [litert_call(path, inputs, threads)]
    with contextlib.suppress(RuntimeError):  # it reads only part of the format
        openvino = openvino_call(path, inputs, threads)
        openvino()
        peers.append(openvino)
    times = milliseconds([lambda: session.run(*inputs), session.bind(inputs).run, *peers])
    ratio = min(times[2:]) / times[0]
    columns = [*(f"{t:.3g}" for t in times), "-"][:4]
    cells = [path.stem, f"{loading:.2f}", *columns, f"{ratio:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--backends", default="cpu")
    arguments = parser.parse_args()
    print("| model | load (s) | `run` (ms) | `bind` (ms) | LiteRT (ms) | OpenVINO (ms) | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = [compare(path, arguments.backends, arguments.threads) for path in arguments.models]
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
