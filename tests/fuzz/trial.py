"""Loads and runs one file, and says what went wrong, if anything did."""

import math
import re
import signal
import traceback
import warnings
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

import neurun
from neurun.plugin import discovery
from neurun.runtime.stored import Shelf
from support.guards import guarded
from support.network import random_array

SLOW_SECONDS = 2  # of processor time. The largest tensor that runs takes milliseconds.
LARGEST_RUN_BYTES = 1 << 20


class Fault(Exception):
    """Its first argument is the same for all faults of one kind."""


class _OutOfTime(KeyboardInterrupt):
    pass


def prepare_process():
    warnings.simplefilter("error")
    discovery.entry_points = cache(discovery.entry_points)  # or finding plugins takes most time
    Shelf.put = lambda *_: None  # no mutant is loaded twice


def trial(model, backends, seed, counts):
    """Adds what happened to `counts`, or raises a Fault. The first backend is the oracle."""
    oracle, *others = backends
    try:
        with patch("neurun.ir.operand.MAX_TENSOR_BYTES", LARGEST_RUN_BYTES):
            expected = _outcome(model, oracle, seed, counts)
    except neurun.Error as error:
        if isinstance(error.__cause__, MemoryError):
            raise _fault(error.__cause__) from error
        if "over the limit" in str(error):  # too large to run, but it must compile quickly
            with suppress(neurun.Error), checked():
                neurun.load(model, backends=backends[-1], threads=2)
            return
        if not isinstance(error, neurun.InputError):
            return
        expected = None  # generated code has its own checks of the data
    for backend in others:
        try:
            actual = _outcome(model, backend, seed, counts)
        except neurun.Error as error:
            if expected and not (backend != "cpu" and "no selected backend takes" in str(error)):
                raise Fault(f"only {backend} raises {type(error).__name__}", str(error)) from error
        else:
            if expected and actual:
                _require_agreement(*actual, expected[1], backend)


def _outcome(model, backend, seed, counts):
    """The session and its outputs, unless it is too large or too long to run."""
    with checked():
        session = neurun.load(model, backends=backend, threads=1 + seed % 2)
        _require_plain(repr(session), *map(repr, session.signatures.values()))
    counts[f"loaded on {backend}"] += 1
    if any(math.prod(filter(None, x.shape)) > LARGEST_RUN_BYTES for x in session.inputs):
        return None
    rng = np.random.default_rng(seed)
    feed = [_input(info, rng) for info in session.inputs]
    with suppress(_OutOfTime), checked(may_be_endless=_has_loop(session)):
        session.run(*feed)
        outputs = session.run(*feed)  # from the state that the first run left
        _require_plain(session.explain())
        counts[f"ran on {backend}"] += 1
        return session, outputs
    return None


def _has_loop(session):
    with suppress(neurun.InputError):
        return any(x.op in ("While", "If", "Case", "Composite") for x in session.placements)
    return True


def _input(info, rng):
    """Plain integers are mostly indices and sizes, which have to be small to be taken."""
    array = random_array(rng, info.shape, info.dtype)
    if info.dtype.kind in "iu" and not info.quantization and rng.random() < 0.8:
        array = np.asarray(rng.integers(rng.choice([-1, 0, 0, 1]), 3, info.shape)).astype(
            info.dtype
        )
    return array if info.dtype.kind in "OV" or not array.size else guarded(array)


@contextmanager
def checked(may_be_endless=False):
    """Lets through only the errors that neurun means to raise."""

    def interrupt(*_):
        raise _OutOfTime

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2 if may_be_endless else SLOW_SECONDS)
    try:
        yield
    except neurun.Error as error:
        _require_plain(str(error))
        if isinstance(error, neurun.BackendError):
            raise _fault(error.__cause__ or error) from error
        raise
    except (Exception, _OutOfTime) as error:
        if isinstance(error, Fault) or (may_be_endless and isinstance(error, _OutOfTime)):
            raise
        raise _fault(error) from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _fault(error):
    frames = traceback.extract_tb(error.__traceback__)
    ours = [x for x in frames if re.search(r"/src/neurun|site-packages/neurun", x.filename)]
    places = [f"{'/'.join(Path(x.filename).parts[-2:])}:{x.lineno}" for x in ours[::-1]]
    kind = "slow" if isinstance(error, _OutOfTime) else type(error).__name__
    return Fault(f"{kind} at {places[0] if places else 'no line of ours'}", str(error), places[1:4])


def _require_plain(*texts):
    for text in texts:
        if not text.replace("\n", "").isprintable():
            raise Fault("control characters in a message", text)


def _require_agreement(session, actual, expected, backend):
    """Only gross differences count, as absurd scales and weights magnify any rounding."""
    ops = sorted({x.op for x in session.placements if x.backend})
    if any(op.startswith(("Random", "Multinomial")) for op in ops):  # they may take fresh entropy
        return
    for info, theirs, ours in zip(session.outputs, expected, actual, strict=True):
        if theirs.shape != ours.shape or _share_apart(info, theirs, ours) > 0.3:
            values = (x.ravel()[:8].tolist() for x in (theirs, ours))
            raise Fault(f"{backend} disagrees on {' '.join(ops)} {info.dtype}", *values)


def _share_apart(info, theirs, ours):
    if theirs.dtype.kind in "ObV" or not theirs.size:
        return np.sum(theirs != ours) / (theirs.size or 1) * (theirs.dtype.kind != "V")
    with np.errstate(all="ignore"):
        a, b = theirs.astype(complex), ours.astype(complex)
        size = np.abs(a[np.isfinite(a)]).max(initial=1)
        return np.mean(np.isfinite(a) & (abs(a - b) > 0.05 * size + 3 * bool(info.quantization)))
