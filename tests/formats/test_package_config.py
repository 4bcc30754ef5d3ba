"""A package's settings rank below arguments and variables."""

import pytest

import neurun
from support.network import Network
from support.package import arithmetic, chain, package, zipped


def load(config, **arguments):
    net = Network()
    x = net.softmax(net.arithmetic("ADD", net.conv(net.data(1, 2, 2, 1), 2), net.fixed(2)))
    return neurun.load(zipped(package(net.finish(x), config=config)), **arguments)


def backends(config, **arguments):
    """The initial of each op's backend."""
    return "".join(p.backend[0] for p in load(config, **arguments).placements)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", "ccc"),
        ("\ufeff# BACKENDS=cpu\r\n\r\n BACKENDS = reference;cpu # slow\r\nnonsense", "rrr"),
        ("OP_BACKEND_ALLOPS=reference\nBACKENDS=cpu", "rrr"),
        ("OP_BACKEND_Conv2D=reference", "rcc"),
        ("OP_BACKEND_CONV_2D=reference", "rcc"),
        ("OP_BACKEND_BinaryArithmetic=reference", "crc"),
        ("OP_BACKEND_MAP=0=ruy;2=reference", "ccr"),
        ("BACKENDS=acl_cl;reference;ruy", "rrr"),
    ],
)
def test_backends(config, expected):
    assert backends(config) == expected


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("BACKENDS=acl_neon", "acl_neon"),
        ("OP_BACKEND_ALLOPS=trix", "trix"),
        ("OP_BACKEND_Conv2D=xnnpack", "xnnpack"),
        ("OP_BACKEND_Permute=cpu", "OP_BACKEND_Permute"),
        ("EXECUTOR=Dataflow", "Dataflow"),
        ("TRACE_FILEPATH=trace.json", "TRACE_FILEPATH"),
        ("TRACE=trace.json", "TRACE"),
        ("CACHE_DIR=cache", "CACHE_DIR"),
    ],
)
def test_what_is_passed_over_is_logged(line, named, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(line).settings == load("EXECUTOR=Linear\nNUM_THREADS=-1").settings
    (message,) = caplog.messages
    assert "passing over" in message and named in message
    assert not list(tmp_path.iterdir())


def test_precedence(monkeypatch):
    config = "BACKENDS=reference\nNUM_THREADS=3"
    assert (backends(config), load(config).settings.threads) == ("rrr", 3)
    monkeypatch.setenv("NEURUN_BACKENDS", "cpu")
    monkeypatch.setenv("NEURUN_NUM_THREADS", "2")
    assert (backends(config), load(config).settings.threads) == ("ccc", 2)
    assert backends(config, backends="reference") == "rrr"
    assert load(config, threads=1).settings.threads == 1


def test_a_package_chooses_only_within_the_users_list():
    config = "OP_BACKEND_ALLOPS=cpu\nOP_BACKEND_Conv2D=cpu\nOP_BACKEND_MAP=2=cpu"
    assert backends(config, backends="reference") == "rrr"
    assert backends(config, backends="reference,cpu") == "crc"


@pytest.mark.parametrize("config", ["OP_BACKEND_Conv2D=cpu", "OP_BACKEND_MAP=0=cpu"])
def test_a_variable_for_an_op_wins(config, monkeypatch):
    monkeypatch.setenv("NEURUN_OP_BACKEND_CONV_2D", "reference")
    assert backends(config) == "rcc"


def test_a_map_does_not_apply_to_several_models(caplog):
    files = chain(arithmetic("ADD", 1), arithmetic("MUL", 2), config="OP_BACKEND_MAP=0=reference")
    assert not neurun.load(zipped(files)).settings.backend_by_index
    assert "OP_BACKEND_MAP" in caplog.text


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("NUM_THREADS=100000", "the package's NUM_THREADS is '100000'"),
        ("OP_BACKEND_MAP=first", "the package's OP_BACKEND_MAP has 'first'"),
        ("BACKENDS=cpuu", "did you mean 'cpu'"),
    ],
)
def test_a_bad_value(config, cause):
    with pytest.raises(neurun.Error, match=cause):
        load(config)
