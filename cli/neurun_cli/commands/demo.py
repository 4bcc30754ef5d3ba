"""`neurun demo`"""

import statistics
import time
import timeit
from pathlib import Path

import click
import numpy as np

import neurun
from neurun_cli import options
from neurun_cli.files.images import read_image
from neurun_cli.report import describe_output
from neurun_cli.results.summary import summarize
from neurun_cli.terminal import print_json

FOLDER = Path(__file__).parent.parent / "demo"
_SHADES = " .:+#"


@click.command()
@options.as_json
def demo(as_json: bool) -> None:
    """Read a handwritten digit with a small model that ships with neurun."""
    start = time.perf_counter()
    session = neurun.load(FOLDER / "digits.tflite")
    loading = time.perf_counter() - start
    image = read_image(FOLDER / "digit.png", session.inputs[0]).array
    (scores,) = session.run(image)
    running = statistics.median(timeit.repeat(lambda: session.run(image), number=1, repeat=200))
    if as_json:
        answer = {"digit": scores.argmax(), "scores": session.outputs[0].dequantize(scores)[0]}
        print_json(answer | {"load_ms": loading * 1e3, "run_ms": running * 1e3})
        return

    for row in (
        (image[0, 2:-2:2, :, 0].astype(int) - np.iinfo(image.dtype).min) * len(_SHADES) // 256
    ):
        click.echo("".join(_SHADES[shade] for shade in row).rstrip())
    click.echo(f"\nThe digit is {scores.argmax()}.\n")
    labels = {i: f"digit {i}" for i in range(10)}
    click.echo(describe_output(summarize(session.outputs[0], scores, labels, top=3)))
    click.echo(f"\n{session.explain()}\n")
    click.echo(
        f"Loaded in {loading * 1e3:.0f} ms. One run takes {running * 1e3:.4f} ms (median of 200)."
    )
    click.echo("Trained on MNIST, by Yann LeCun, Corinna Cortes and Christopher J.C. Burges.")
