"""A pytest plugin that keeps the small models that tests load, as seeds for the fuzzers.

pytest -p fuzz.harvest --harvest DIR tests/ops tests/custom tests/formats tests/core
"""

from hashlib import sha1
from pathlib import Path

import pytest

from fuzz.mutations import is_whole
from neurun.frontend.model_file import ModelFile

MAX_BYTES = 12_000
PER_TEST = 3


def pytest_addoption(parser):
    parser.addoption("--harvest", type=Path, required=True, help="the folder to fill with models")


@pytest.fixture(autouse=True)
def harvest(request, monkeypatch):
    folder, kept, create = request.config.getoption("harvest"), set(), ModelFile.__init__
    folder.mkdir(parents=True, exist_ok=True)

    def keeping(self, label, data):
        create(self, label, data)
        if len(data) <= MAX_BYTES and len(kept) < PER_TEST and is_whole(data):
            kept.add(data)
            (folder / sha1(data).hexdigest()[:12]).write_bytes(data)

    monkeypatch.setattr(ModelFile, "__init__", keeping)
