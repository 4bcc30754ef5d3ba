"""Eight threads, each doing something else to the same sessions."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import neurun
from support.patterns import ONES, adder, counter, lookup


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize(
    ("backends", "rounds"),
    [
        ("cpu", 24),
        pytest.param("cpu", 1000, marks=pytest.mark.slow),
        pytest.param("opencl", 24, marks=pytest.mark.slow),
    ],
)
def test_shapes_state_signatures_failures_and_loads_at_once(backends, rounds):
    models = [adder(), counter(), lookup()]
    add, count, look = (neurun.load(x, backends=backends) for x in models)

    def resize(i):
        x = np.arange(i % 40 + 1, dtype="f")
        np.testing.assert_array_equal(add.run(x)[0], x + 1)

    def bind(i):
        io = add.bind([x := np.full(i % 3 + 1, i, "f")])
        io.run()
        np.testing.assert_array_equal(io.outputs[0].buffer, x + 1)

    def fail(i):
        with pytest.raises(neurun.InputError):
            look.run([4 + i])
        assert look.run([i % 4])[0] == i % 4 * 10

    def load(i):
        assert neurun.load(adder(i % 3), backends=backends).run(ONES)[0][0] == 1 + i % 3

    def copy(i):
        first, second = pickle.loads(pickle.dumps(count)).signatures["peek"].run(ONES)[0]
        assert first == second and count.clone().run(ONES)[0][0] == 1

    counters = [
        lambda i: count.run(ONES)[0][0],
        lambda i: count.signatures["add"].run(x=ONES)[0][0],
        lambda i: count.run_async(ONES).result()[0][0],
    ]
    with ThreadPoolExecutor(8) as pool:
        jobs = [*counters, resize, bind, fail, load, copy]
        results = list(pool.map(lambda job: list(map(job, range(rounds))), jobs))
    assert np.sort(results[:3], axis=None).tolist() == list(range(1, 3 * rounds + 1))
