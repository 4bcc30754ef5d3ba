"""Any index or divisor at run time gives the right answer or an InputError, in a loop too."""

import pytest

from neurun.ir import ops
from support.indices import INDEXING, check_divisors, check_indices

pytestmark = [
    pytest.mark.parametrize("backends", ["cpu", "reference"]),
    pytest.mark.parametrize("looped", [False, True]),
    pytest.mark.parametrize("dtype", ["int32", "int64"]),
]


@pytest.mark.parametrize("name", INDEXING)
def test_indices(backends, looped, name, dtype):
    session = check_indices(backends, looped, name, dtype)
    if backends == "cpu" and name in ("gather", "gather_nd", "embedding", "update"):
        assert all(p.method.startswith("compiled") for p in session.placements)


@pytest.mark.parametrize("op", [ops.Div, ops.FloorDiv, ops.FloorMod])
def test_divisors(backends, looped, op, dtype):
    check_divisors(backends, looped, op, dtype)
