"""Tries mutants in a worker process, and starts another if one dies.

python -m fuzz.mutate FAULTS --seeds DIR --cases 100000
"""

import argparse
import faulthandler
import multiprocessing
import random
import re
import resource
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

import neurun
from fuzz.corpus import by_op, seed_models
from fuzz.mutations import mutant
from fuzz.trial import Fault, prepare_process, trial

MEMORY_BYTES = 3 << 30
HANG_SECONDS = 20  # of processor time, in code that does not heed an interrupt
KEPT_OF_A_KIND = 3
GENERATIONS = 12


def fuzz(folder, numbers, seeds=None, ops="", others=("cpu",), share=0.15):
    """Counts what happened. A `share` of the cases also run on one of the `others`.

    Each fault leaves its model and a line of `faults.txt` in the folder.
    """
    counts, context = Counter(), multiprocessing.get_context("spawn")
    folder.mkdir(parents=True, exist_ok=True)

    def report(kind, *details):
        counts["faults"] += 1
        counts[f"fault: {kind}"] += 1
        if counts[f"fault: {kind}"] <= KEPT_OF_A_KIND:
            (folder / f"{number}.model").write_bytes(model)
            with (folder / "faults.txt").open("a") as log:
                print(kind, number, *map(ascii, (story, *details)), sep=" | ", file=log)

    while numbers:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(sender, numbers, seeds, ops, others, share))
        worker.start()
        sender.close()
        for number, model, story in _messages(receiver):  # noqa: B007
            counts["cases"] += 1
            happened, fault = next(_messages(receiver), ({}, None))
            counts.update(happened)
            if fault:
                report(*fault)
        worker.join()
        assert worker.exitcode <= 0, "the fuzzer itself has failed"
        if worker.exitcode:
            report(f"{signal.Signals(-worker.exitcode).name} on {story[0]}")
        numbers = range(number + 1, numbers.stop)
    return counts


def _messages(receiver):
    with suppress(EOFError):
        while True:
            yield receiver.recv()


def _work(sender, numbers, seeds, ops, others, share):
    """Each line of descent follows from its numbers and the seeds alone."""
    prepare_process()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    groups = by_op(seed_models(seeds))
    lenders = [models[0] for models in groups.values()]
    names = [name for name in groups if re.search(ops, name)]
    for number in numbers:
        rng = random.Random(number)
        if number % GENERATIONS == 0 or number == numbers.start:
            story = (rng.choice(names),)
            parent = _sound_one(groups[story[0]], rng)
        model, changes = mutant(parent, lenders, rng)
        backends = ["reference", rng.choice(others)] if rng.random() < share else ["reference"]
        sender.send((number, model, (*story, *changes)))
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        happened, fault = Counter(), None
        try:
            trial(model, backends, number, happened)
        except Fault as error:
            fault = error.args
        sender.send((happened, fault))
        if happened["ran on reference"] and not fault:  # so that oddities add up
            parent, story = model, (*story, *changes)


def _sound_one(models, rng):
    """The seeds include those from tests of errors, whose mutants would get nowhere."""
    for model in rng.choices(models, k=5):
        with suppress(neurun.Error):
            neurun.load(model, backends="reference")
            break
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", type=Path, help="the folder for what it finds")
    parser.add_argument("--seeds", type=Path, help="a folder that fuzz.harvest filled")
    parser.add_argument("--ops", default="", help="a regular expression, such as Conv|Custom")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--others", nargs="+", default=["cpu"], help="backends to compare")
    parser.add_argument("--share", type=float, default=0.15, help="of cases that go to them")
    args = parser.parse_args()
    numbers = range(args.first, args.first + args.cases)
    counts = fuzz(args.faults, numbers, args.seeds, args.ops, args.others, args.share)
    for what, count in sorted(counts.items()):
        print(f"{count:8} {what}")
    return bool(counts["faults"])


if __name__ == "__main__":
    raise SystemExit(main())
