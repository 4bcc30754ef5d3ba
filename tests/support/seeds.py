"""Randomised tests run the same seeds every time. NEURUN_TEST_EFFORT=20 runs 20 times as many."""

import os

EFFORT = int(os.environ.get("NEURUN_TEST_EFFORT", "1"))


def seeds(count):
    return range(count * EFFORT)
