import platform
from importlib.metadata import version

import pytest


@pytest.fixture(autouse=True)
def the_right_oracle():
    """Ops are defined by one build of LiteRT. Others round differently, or crash on rare types."""
    release = tuple(map(int, version("ai-edge-litert").split(".")[:2]))
    if release < (2, 5) or platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("the oracle is LiteRT 2.5 or later on x86-64")
