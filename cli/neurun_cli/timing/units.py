"""Measurements, to three digits."""

import numpy as np


def digits(number: float) -> str:
    return np.format_float_positional(number, 3, fractional=False, trim="-")


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{digits(seconds / size)} {unit}"
