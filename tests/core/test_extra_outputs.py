"""Seeing inside a model from Python."""

import numpy as np
import pytest

import neurun
from support.builder import Tensor
from support.network import classifier
from support.oracle import assert_close, litert


def test_inner_tensors_by_name_and_by_index():
    net, model = classifier()
    first, second = (op.outputs[0] for op in net.graph.operators[:2])
    feed = net.feed()
    wanted = [Tensor(index, (), None) for index in (*net.graph.outputs, second, first)]
    expected = litert(net.finish(*wanted), *feed)
    assert len(neurun.load(model).run(*feed)) == 1
    results = neurun.load(model, extra_outputs=[f"t{second}", np.int32(first)]).run(*feed)
    assert_close(results, expected)
    assert results[f"t{first}"] is results[2]


@pytest.mark.parametrize(
    ("wanted", "cause"), [("t11x", "did you mean 't11'"), ([999], "999"), (3, "names")]
)
def test_an_unknown_tensor(wanted, cause):
    with pytest.raises(neurun.SettingError, match=cause):
        neurun.load(classifier()[1], extra_outputs=wanted)


def test_a_session_shows_and_converts_its_inputs():
    net, model = classifier("int8")
    session, x = neurun.load(model), net.inputs[0]
    assert f"(int8 [1, 12, 12, 3]), Quantization(scale={x.scale:.9g}" in repr(session)
    levels = session.inputs[0].quantize([0, 2.2 * x.scale, 1e9])
    assert (levels.dtype, levels.tolist()) == (np.int8, [x.zero_point, x.zero_point + 2, 127])
    assert session.inputs[0].dequantize(levels[:2]).tolist() == [0, 2 * x.scale]
