"""An nnpackage as people store it, and what a bad one cannot make us do."""

import os
import pickle
import shutil
import stat
import struct
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

import neurun
from neurun_cli.main import main
from support.circle import CircleNetwork
from support.package import arithmetic, chain, package, unpacked, zipped
from support.seeds import seeds

ADD, MANIFEST = arithmetic("ADD", 10), "metadata/MANIFEST"
FILES = package(ADD)


def assert_adds(source):
    assert neurun.load(source, backends="reference").run([[1, 2]])["y"].tolist() == [[11, 12]]


@pytest.mark.parametrize("ending", ["", "/", "/metadata", "/metadata/", "/metadata/MANIFEST"])
def test_a_folder(ending, tmp_path):
    assert_adds(f"{unpacked(FILES, tmp_path)}{ending}")


def test_the_current_folder_and_links_within(tmp_path, monkeypatch):
    folder = unpacked(package(ADD, models=["./link"]), tmp_path / "real")
    (folder / "link").symlink_to("m0.model")
    (tmp_path / "alias").symlink_to(folder)
    assert_adds(tmp_path / "alias")
    monkeypatch.chdir(folder)
    assert_adds(".")


@pytest.mark.parametrize("top", ["", "./", "add/", "home/me/add/", "metadata/"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip(top, method, tmp_path):
    (tmp_path / "add.nnpkg").write_bytes(zipped(FILES, top, method))
    assert_adds(tmp_path / "add.nnpkg")
    assert_adds(bytearray(zipped(FILES, top, method)))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_zip_from_macos():
    files = {f"add/{name}": data for name, data in package(models=["é"], model_types=[]).items()}
    clutter = ["add/", "add/.DS_Store", "__MACOSX/add/metadata/._MANIFEST", f"__MACOSX/{MANIFEST}"]
    archive = zipped(dict.fromkeys(clutter, b"") | files | {"add/???": ADD})
    assert_adds(archive.replace(b"???", unicodedata.normalize("NFD", "é").encode()))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_zip_from_windows(encoding):
    manifest = FILES[MANIFEST].decode().replace("\n", "\r\n").encode(encoding)
    assert_adds(zipped({"add\\m0.model": ADD, "add\\metadata\\MANIFEST": manifest}))


@pytest.mark.parametrize(
    "fields",
    [
        {"configs": ""},
        {"configs": [""]},
        {"configs": ["absent.cfg"]},
        {"model_types": None},
        {"pkg_inputs": ["0:0:0"], "pkg_outputs": ["0:0:0"]},
        {"models": ["m0.model", "not the default"]},
    ],
    ids=str,
)
def test_manifests_in_use(fields):
    assert_adds(zipped(package(ADD, **fields)))


def test_a_session_outlives_its_package(tmp_path):
    folder = unpacked(chain(ADD, arithmetic("MUL", 2), config="NUM_THREADS=3"), tmp_path / "p")
    session = neurun.load(folder)
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(session))
    assert (copy.run([[1, 2]])[0].tolist(), copy.settings.threads) == ([[22, 24]], 3)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    circle = arithmetic("ADD", 10, network=CircleNetwork)
    files = package(circle, config="BACKENDS=acl_cl")
    unpacked({"add.circle": circle, "add.zip": zipped(files, "add/")}, tmp_path)
    unpacked(files, tmp_path / "add")
    np.save("x.npy", [[1.0, 2.0]])
    for index, model in enumerate(["add.circle", "add.zip", "add/"]):
        result = CliRunner().invoke(main, ["run", model, "x.npy", "-o", f"{index}.npy"])
        assert (result.exit_code, result.stderr) == (0, "")
        assert np.load(f"{index}.npy").tolist() == [[11, 12]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"m0.model": ADD}, "has no metadata/MANIFEST"),
        ({MANIFEST: b'{"models": ['}, "MANIFEST: it is not valid JSON.*line 1"),
        ({MANIFEST: b"[" * 100_000}, "not valid JSON"),
        ({MANIFEST: b"[]"}, "must be a JSON object"),
        ({MANIFEST: b" " * (2**20 + 1)}, "over the limit of 1 MiB"),
        (package(), '"models" must list 1 to 256 files, not 0'),
        (package(models=[1]), '"models" must be a list of strings'),
        (package(models=["absent"]), "has no file 'absent'"),
        (package(models=["metadata"]), "has no file 'metadata'"),
        (package(models=["a\0b"]), "is not a file name"),
        (package(ADD, model_types=["tvn"]), "has the type 'tvn'"),
        (package(ADD, major_version="2"), "major-version '2'"),
        (package(b"<html>"), r"model 0 \('m0.model'\) of .* web page"),
        (package(ADD[:100]), r"model 0 \('m0.model'\) of .* truncated"),
        (package(zipped(FILES)), "lacks the identifier"),
    ],
    ids=range(15),
)
def test_a_broken_package(files, cause, tmp_path):
    for source in [unpacked(files, tmp_path), zipped(files)]:
        with pytest.raises(neurun.Error, match=cause):
            neurun.load(source)


@pytest.mark.parametrize("key", ["models", "configs"])
@pytest.mark.parametrize(
    "name", ["../../other", "a/../../../other", "..\\..\\other", "C:other", ""]
)
def test_a_path_cannot_leave(key, name, tmp_path):
    (other := tmp_path / "other").write_bytes(ADD)
    files = package(ADD, **{key: [name or str(other)]})
    for source in [unpacked(files, tmp_path / "p"), zipped(files | {"../other": ADD}, "p/")]:
        with pytest.raises(neurun.ModelError, match="leads out of the package"):
            neurun.load(source)


@pytest.mark.parametrize("name", ["m0.model", "metadata", MANIFEST, "metadata/config.cfg"])
def test_a_link_cannot_leave(name, tmp_path):
    folder = unpacked(package(ADD, config=""), tmp_path / "p")
    (folder / name).symlink_to((folder / name).rename(tmp_path / "p2"))
    with pytest.raises(neurun.ModelError, match="link that leads out of the package"):
        neurun.load(folder)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(unpacked(package(models=["pipe"]), tmp_path) / "pipe")
    with pytest.raises(neurun.ModelError, match="has no file 'pipe'"):
        neurun.load(tmp_path)


def with_first_entry(archive, offset, format, value):
    """Changes a field in the zip's directory."""
    changed = bytearray(archive)
    struct.pack_into(format, changed, archive.index(b"PK\x01\x02") + offset, value)
    return changed


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (with_first_entry(zipped(FILES), 24, "<I", 2**31), "2048 MiB, over the limit of 256 MiB"),
        (with_first_entry(zipped(FILES), 8, "<H", 1), "'m0.model' is encrypted"),
        (with_first_entry(zipped(FILES), 38, "<I", stat.S_IFLNK << 16), "'m0.model' is a link"),
        (with_first_entry(zipped(FILES), 16, "<I", 0), "damaged"),
        (zipped(FILES)[:-30], "truncated"),
        (zipped(FILES, method=zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        (zipped({f"a/{MANIFEST}": b"", f"b/{MANIFEST}": b""}), "several packages, 'a' and 'b'"),
    ],
    ids=range(7),
)
def test_a_zip_that_we_do_not_read(archive, cause):
    with pytest.raises(neurun.Error, match=cause):
        neurun.load(archive)


def test_an_entry_expands_no_further_than_it_declares():
    archive = with_first_entry(zipped(package(bytes(20 << 20))), 24, "<I", 100)
    tracemalloc.start()
    try:
        with pytest.raises(neurun.ModelError, match="damaged"):
            neurun.load(archive)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", seeds(2))
def test_a_damaged_zip_runs_or_gives_an_error(seed):
    rng, archive, refused = np.random.default_rng(seed), zipped(FILES, "p/"), 0
    for _ in range(100):
        damaged = np.frombuffer(archive, np.uint8).copy()
        damaged[rng.integers(len(archive))] = rng.integers(256)
        try:
            assert_adds(damaged.tobytes())
        except (neurun.ModelError, neurun.UnsupportedError):
            refused += 1
    assert 0 < refused < 100
