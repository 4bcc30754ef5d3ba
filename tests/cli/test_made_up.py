"""Inputs for a user who gives none."""

import numpy as np
import pytest

from neurun import OperandInfo
from neurun.ir import Quantization
from neurun_cli.files.made_up import made_up_inputs

DTYPES = "bool int8 uint8 int16 int32 uint32 int64 float16 float32 float64 complex64 object"


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_they_vary_fit_and_follow_the_seed(dtype):
    infos = [OperandInfo("x", shape, np.dtype(dtype)) for shape in [(4, 16), (), (0, 2)]]
    arrays = made_up_inputs(infos)
    assert [(x.shape, x.dtype) for x in arrays] == [(info.shape, info.dtype) for info in infos]
    assert len(set(arrays[0].flat)) > 1
    assert np.array_equal(arrays[0], made_up_inputs(infos)[0])
    assert not np.array_equal(arrays[0], made_up_inputs(infos, seed=1)[0])


def test_wide_integers_are_indices_unless_they_are_quantised():
    plain = OperandInfo("x", (99,), np.dtype("int16"))
    quantised = OperandInfo("x", (99,), np.dtype("int16"), Quantization(0.1, 0))
    indices, levels = made_up_inputs([plain, quantised])
    assert set(indices) == {0, 1} and levels.min() < -999 < 999 < levels.max()
