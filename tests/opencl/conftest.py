import os

import pytest

import neurun


@pytest.fixture(scope="session", autouse=True)
def device():
    """Without one these tests skip, unless NEURUN_TEST_OPENCL says that there must be one."""
    problems = {status.name: status.problem for status in neurun.installed_backends()}
    if problem := problems.get("opencl", "neurun-opencl is not installed"):
        (pytest.fail if os.environ.get("NEURUN_TEST_OPENCL") else pytest.skip)(problem)
