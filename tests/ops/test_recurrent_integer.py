"""Quantised recurrent ops, bit for bit against LiteRT."""

import ctypes
import platform

import numpy as np
import pytest

import neurun
from neurun_cpu.reference.recurrent import narrow_cell
from support.oracle import assert_close, assert_like_litert, litert_runs
from support.recurrent import RecurrentNetwork
from support.seeds import seeds


@pytest.mark.parametrize("rank", [2, 3], ids=["step", "sequence"])
@pytest.mark.parametrize("seed", seeds(21))
def test_lstm(rank, seed):
    net = RecurrentNetwork("int8", seed=seed)
    cell = net.any_cell()
    if cell.peepholes and cell.width:  # LiteRT takes the output's width for the peepholes'
        cell = cell._replace(width=cell.units)
    options = net.any_clips() | ({"timeMajor": net.chance()} if rank == 3 else {})
    output = net.lstm(net.any_data(rank), cell, memory_scale=2.0 ** (seed % 7 - 15), **options)
    assert_like_litert(net.finish(output), *net.feeds(5))


def c_library_tanh(words, integer_bits, ours=narrow_cell._tanh):
    """LiteRT calls `tanhf`, whose last bit depends on the C library. Ours is correctly rounded."""
    tanhf = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(("tanhf", ctypes.CDLL(None)))
    reals = np.array([tanhf(x) for x in (words * 2.0 ** (integer_bits - 15)).tolist()])
    steps = np.trunc(reals * 2**15).clip(max=2**15 - 1)
    differences = np.abs(steps - ours(words, integer_bits))
    assert differences.max() <= 1
    assert differences.mean() < 0.01
    return steps


@pytest.mark.parametrize("seed", seeds(6))
def test_lstm_with_8_bit_products(seed, monkeypatch):
    monkeypatch.setattr(narrow_cell, "_tanh", c_library_tanh)
    net = RecurrentNetwork("int8", seed=seed)
    parts = {"cifg": True, "norm": True, "peepholes": False, "projection_bias": True}
    cell = net.any_cell(width=net.size(12), **parts)
    output = net.lstm(net.any_data(2), cell, memory_scale=2**-15, narrow=True, **net.any_clips())
    assert_like_litert(net.finish(output), *net.feeds(5))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="LiteRT's rounding varies by processor")
@pytest.mark.parametrize("seed", seeds(6))
def test_basic_lstm(seed):
    net = RecurrentNetwork("uint8", seed=seed)
    x = net.input((net.size(3), net.size(40)), "uint8", 2**-7, 128)
    assert_like_litert(net.finish(*net.basic_lstm(x)), *net.feeds(5))


@pytest.mark.parametrize("seed", seeds(6))
def test_svdf(seed):
    net = RecurrentNetwork("int8", seed=seed)
    output = net.svdf(net.any_data(2), activation="RELU")
    assert_like_litert(net.finish(output), *net.feeds(7))


@pytest.mark.parametrize("seed", seeds(3))
def test_svdf_with_8_bit_state(seed):
    """LiteRT lacks it, but gives the same from a 16-bit state that holds the same steps."""
    net = RecurrentNetwork("int8", seed=seed)
    model = net.finish(net.svdf(net.any_data(2), memory="int8", activation="RELU"))
    inputs = net.graph.operators[0].inputs
    times, state = (net.graph.tensors[inputs[position]] for position in (2, 4))
    values = net.model.buffers[times.buffer].data.view(np.int8).reshape(times.shape)
    inputs[2] = net.constant(values, "int16", scale=times.quantization.scale).index
    inputs[4] = net.variable(state.shape, "int16", scale=state.quantization.scale).index
    session, feeds = neurun.load(model, backends="reference"), net.feeds(7)
    for feed, expected in zip(feeds, litert_runs(net.finish(), feeds), strict=True):
        assert_close(session.run(*feed), expected)
