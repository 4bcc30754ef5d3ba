"""Calls the `neurun` command, and writes the models that it gets, in the current folder."""

import json
from pathlib import Path

from click.testing import CliRunner

from neurun_cli.main import main
from support.model_metadata import metadata_bytes, with_metadata
from support.network import Network


def neurun(command, fails=False):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.stderr if fails else result.stdout


def runs(arguments):
    """What `neurun run --json` says of each run."""
    return json.loads(neurun(f"run {arguments} --json"))["runs"]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def identity(shape, dtype="float32", **coding):
    net = Network()
    write("model.tflite", net.finish(net.reshape(net.input(shape, dtype, **coding), shape)))


def describe(inputs=(), outputs=(), labels=""):
    """Adds metadata to the model."""
    model, metadata = Path("model.tflite").read_bytes(), metadata_bytes(inputs, outputs)
    write("model.tflite", with_metadata(model, metadata, {"labels.txt": labels}))
