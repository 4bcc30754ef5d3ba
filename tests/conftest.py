import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True, scope="session")
def cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("NEURUN_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("NEURUN_")]:
        if not name.startswith(("NEURUN_TEST_", "NEURUN_CACHE_DIR")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    """So that `cpu` splits its work as a test asks, on any machine."""
    monkeypatch.setattr("neurun_cpu.backend.usable_cores", lambda: 64)


@pytest.fixture
def published_models():
    folder = os.environ.get("NEURUN_TEST_MODELS")
    if not folder:
        pytest.skip("set NEURUN_TEST_MODELS to a folder of published models")
    return Path(folder)


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Lays out a module and its entry point the way pip does."""

    def install(name, source, requires="numpy"):
        module = f"{name}_{tmp_path.name}"
        (tmp_path / f"{module}.py").write_text(source)
        metadata = tmp_path / f"{name}_plugin-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}-plugin\nVersion: 1.0\nRequires-Dist: {requires}\n"
        )
        (metadata / "entry_points.txt").write_text(f"[neurun]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install
