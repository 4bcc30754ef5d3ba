import pytest

from support.processes import require


@pytest.fixture(autouse=True)
def usable_backends(request):
    parameters = getattr(request.node, "callspec", None)
    require(parameters.params.get("backends", "") if parameters else "")
