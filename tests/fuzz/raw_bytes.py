"""Has atheris change the bytes of models and packages, guided by what the readers and compiler do.

python -m fuzz.raw_bytes CORPUS [--seeds DIR] [libFuzzer's options, such as -runs=100000]

It stops at the first fault. `pip install atheris` first.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["neurun.frontend", "neurun.compiler", "neurun.ir"]):
    import neurun.frontend.circle.reader  # noqa: F401 (and with it, all the others)

from fuzz.corpus import by_op, seed_models
from fuzz.trial import prepare_process, trial
from support.circle import CircleNetwork
from support.package import arithmetic, chain, zipped

MAX_BYTES = 4096
REPORT_EVERY = 1000
TEXTS = ("metadata/MANIFEST", "metadata/config.cfg")
PACKAGE = chain(
    arithmetic("ADD", 1),
    arithmetic("MUL", 2, network=CircleNetwork),
    config="BACKENDS=cpu;acl_cl\nOP_BACKEND_Pool2D=cpu # why\nNUM_THREADS=1\nEXECUTOR=Linear\n",
)
counts = Counter()


def try_bytes(data):
    """A zip's checksums would stop any change to its texts, so those also come bare."""
    if data.startswith(b"{"):
        data = zipped(PACKAGE | dict(zip(TEXTS, data.split(b"\0"), strict=False)))
    counts["cases"] += 1
    counts[{b"TFL3": "tflite", b"CIR0": "circle"}.get(data[4:8], "zip or other")] += 1
    trial(data, ["reference"], 0, counts)
    if counts["cases"] % REPORT_EVERY == 0:  # libFuzzer leaves without returning
        print(dict(counts), file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder for seeds, finds and faults")
    parser.add_argument("--seeds", type=Path, help="a folder that fuzz.harvest filled")
    args, options = parser.parse_known_args()
    models = [min(group, key=len) for group in by_op(seed_models(args.seeds)).values()]
    packages = [zipped(PACKAGE), zipped(PACKAGE, "top/", 0), b"\0".join(map(PACKAGE.get, TEXTS))]
    args.corpus.mkdir(parents=True, exist_ok=True)
    for index, data in enumerate([*models, *packages]):
        (args.corpus / f"seed-{index}").write_bytes(data)
    prepare_process()
    limits = [f"-max_len={MAX_BYTES}", "-timeout=60", "-rss_limit_mb=3072"]
    faults = f"-artifact_prefix={args.corpus}-"
    atheris.Setup([sys.argv[0], str(args.corpus), faults, *limits, *options], try_bytes)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
