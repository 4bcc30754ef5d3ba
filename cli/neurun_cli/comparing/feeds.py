"""The inputs of each run, from files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import neurun
from neurun.ir import Array, Graph, Model
from neurun_cli.files import FileError
from neurun_cli.files.finding import find_files
from neurun_cli.files.inputs import group_into_runs, read_inputs, usable_suffixes
from neurun_cli.files.metadata import Metadata
from neurun_cli.terminal import plain


def read_feeds(
    paths: Sequence[Path], model: Model, graph: Graph, metadata: Metadata
) -> Iterator[Sequence[Array]]:
    """In the graph's order and types, which a graph without ops brings them into."""
    echo = neurun.load(Graph(graph.inputs, graph.inputs, ()), backends="reference")
    tensor_names = {
        alias: graph.inputs[position].info.name
        for signature in model.signatures.values()
        if signature.graph is graph
        for alias, position in signature.inputs.items()
    }
    found = find_files(paths, usable_suffixes(echo.inputs, metadata))
    if found.problems:
        raise FileError(plain(found.problems[0]))
    for files in group_into_runs(found.files, len(graph.inputs)):
        try:
            feed = read_inputs(files, echo.inputs, metadata=metadata)
            named = {tensor_names.get(name, name): array for name, array in feed.named.items()}
            for window in range(1 if feed.edges is None else len(feed.edges) - 1):
                yield echo.run(*feed.window(window), **named)
        except neurun.Error as error:
            raise FileError(plain(f"{', '.join(map(str, files))}: {error}")) from error
