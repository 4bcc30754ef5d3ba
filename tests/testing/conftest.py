from pathlib import Path

import pytest


@pytest.fixture
def faulty(install_plugin):
    install_plugin("faulty", Path(__file__).with_name("faulty.py").read_text())
