"""The byte cache: a fault in it costs time, and nothing else."""

import errno
import os
import sys

import pytest

import neurun
from neurun import CacheFolder
from neurun.plugin import ByteCache

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path):
    return CacheFolder(tmp_path / "new" / "cache", max_bytes=50_000)


def test_entries_are_kept_by_owner_and_key(folder):
    ByteCache(folder, "a 1.0").put("key", b"code")
    ByteCache(folder, "a 1.0").put("../empty", b"")
    assert ByteCache(folder, "a 1.0").get("key") == b"code"
    assert ByteCache(folder, "a 1.0").get("../empty") == b""
    assert ByteCache(folder, "a 1.0").get("other") is None
    assert ByteCache(folder, "a 1.1").get("key") is None


def test_each_plugin_has_its_own_entries_from_load_to_load(install_plugin, monkeypatch, tmp_path):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("one", "two"):
        source = f"""
from neurun.plugin import hookimpl

def start(context):
    count = (context.cache.get("starts") or b"") + b"+"
    context.cache.put("starts", count)
    raise RuntimeError(count.decode())

@hookimpl
def neurun_stage_generators():
    return {{"{name}": start}}
"""
        install_plugin(name, source)
    for count in ("+", "++"):
        problems = {status.name: status.problem for status in neurun.installed_backends()}
        assert problems["one"].split()[-1] == problems["two"].split()[-1] == count


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_damaged_entry_is_missing_until_it_is_put_again(folder, damage):
    cache = ByteCache(folder)
    cache.put("key", b"code")
    (path,) = folder.sizes()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get("key") is None
    cache.put("key", b"code")
    assert cache.get("key") == b"code"


def test_the_least_recently_used_entry_goes(folder):
    cache = ByteCache(folder)
    for key in "abcd":
        cache.put(key, bytes(12_000))
        for path in folder.sizes():  # since the file system's clock is coarse
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
    cache.get("a")
    cache.put("e", bytes(12_000))
    cache.put("f", bytes(60_000))
    assert [key for key in "abcdef" if cache.get(key)] == list("acde")


@posix
def test_only_a_private_folder_is_used(folder):
    cache = ByteCache(folder)
    cache.put("key", b"code")
    assert folder.path.stat().st_mode & 0o777 == 0o700
    folder.path.chmod(0o770)
    cache.put("other", b"code")
    assert cache.get("key") is None
    assert len(folder.sizes()) == 1
    assert "others can write" in folder.problem


def test_a_folder_that_cannot_be_made_keeps_nothing(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", tmp_path / "file" / "cache"):
        cache = ByteCache(CacheFolder(path))
        cache.put("key", b"code")
        assert cache.get("key") is None


def test_a_failed_write_leaves_the_old_entry_and_no_litter(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache = ByteCache(folder)
    cache.put("key", b"old")
    monkeypatch.setattr("pathlib.Path.replace", full)
    cache.put("key", b"new")
    assert cache.get("key") == b"old"
    assert len(list(folder.path.iterdir())) == 1
