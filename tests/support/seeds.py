"""Randomised tests run the same seeds every time. NEURUN_TEST_EFFORT=20 runs 20 times as many."""

import os

import pytest

EFFORT = int(os.environ.get("NEURUN_TEST_EFFORT", "1"))


def seeds(count):
    return range(count * EFFORT)


def quick_and_slow_seeds(quick, slow):
    marks = [()] * (quick * EFFORT) + [pytest.mark.slow] * (slow * EFFORT)
    return [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks)]
