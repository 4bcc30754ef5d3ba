"""`neurun new-plugin`"""

import re
from collections.abc import Iterator
from pathlib import Path

import click

import neurun

_PACKAGE = Path(__file__).parent.parent
# The wheel has a copy of the tutorial's package, and a checkout has the package itself.
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "template", _PACKAGE.parents[1] / "plugins" / "custom_example"
_TUTORIAL_ONLY = "tutorial only"  # marks a line, or on its first line a whole file
_OURS = {"auto", "cli", "core", "cpu", "custom", "custom_example", "example", "opencl", "reference"}


@click.command("new-plugin")
@click.argument("name")
def new_plugin(name: str) -> None:
    """Write the folder NAME: a package with a backend called NAME, a custom op, and their tests."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise click.ClickException(
            f"a plugin cannot be named {name!r}; use letters and digits, with - or _ between words"
        )
    identifier = name.lower().replace("-", "_")
    if identifier in _OURS or name in (status.name for status in neurun.installed_backends()):
        raise click.ClickException(f"the name {name!r} is taken; choose another")
    words = {
        "neurun-custom-example": f"neurun-{identifier.replace('_', '-')}",
        "neurun_custom_example": f"neurun_{identifier}",
        "test_example": f"test_{identifier}",
        "example": name,
        "FillFrom": f"{identifier.title().replace('_', '')}FillFrom",
    }

    def renamed(text: str) -> str:
        return re.sub("|".join(words), lambda match: words[match[0]], text)

    try:
        Path(name).mkdir()
        for path, text in _template():
            destination = Path(name, renamed(path))
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.write_text(renamed(text), "utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {error.filename}: {error.strerror}") from error
    click.echo(
        f"Wrote {name}/, the package {words['neurun-custom-example']}. Next:\n\n"
        f"    pip install -e ./{name} pytest\n"
        f"    pytest {name}\n"
        f"    NEURUN_BACKENDS={name},cpu neurun demo"
    )


def _template() -> Iterator[tuple[str, str]]:
    folder = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
    for pattern in ("pyproject.toml", "README.md", "src/*/*.py", "src/*/py.typed", "tests/*.py"):
        for path in folder.glob(pattern):
            lines = path.read_text("utf-8").splitlines(keepends=True)
            if _TUTORIAL_ONLY not in "".join(lines[:1]):
                kept = (line for line in lines if _TUTORIAL_ONLY not in line)
                yield path.relative_to(folder).as_posix(), "".join(kept)
