"""metadata/MANIFEST: which models a package has, and how they connect."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from neurun.errors import ModelError, UnsupportedError, located
from neurun.frontend.nnpackage.files import MANIFEST, Files

MAX_MODELS = 256


class Port(NamedTuple):
    """An input or an output of a model."""

    model: int
    position: int

    def __str__(self) -> str:
        return f"{self.model}:0:{self.position}"


@dataclass(frozen=True)
class Wiring:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    edges: tuple[tuple[Port, Port], ...]  # from an output to an input


@dataclass(frozen=True)
class Manifest:
    models: tuple[str, ...]  # those that run
    config: str  # may be empty
    wiring: Wiring | None


def read_manifest(package: Files) -> Manifest:
    text = package.read_text(MANIFEST)
    with located(MANIFEST):
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ModelError(f"it is not valid JSON: {error}") from error
        if not isinstance(fields, dict):
            raise ModelError("it must be a JSON object")
        return _manifest(fields)


def _manifest(fields: dict[str, Any]) -> Manifest:
    if str(version := fields.get("major-version", 1)) not in ("0", "1"):
        raise UnsupportedError(f"it has major-version {version!r}, and neurun reads version 1")
    models = _strings(fields, "models")
    if not 1 <= len(models) <= MAX_MODELS:
        raise ModelError(f'"models" must list 1 to {MAX_MODELS} files, not {len(models)}')
    # As in ONE, a lone model keeps its own inputs and outputs, and the first is the default.
    is_wired = any(map(fields.get, ["pkg-inputs", "pkg-outputs", "model-connect"]))
    wiring = _wiring(fields) if is_wired and len(models) > 1 else None
    models = models if wiring else models[:1]
    for name, kind in zip(models, _strings(fields, "model-types"), strict=False):
        if kind.lower() not in ("tflite", "circle"):
            raise UnsupportedError(f"{name!r} has the type {kind!r}; only tflite and circle run")
    return Manifest(models, next(iter(_strings(fields, "configs")), ""), wiring)


def _wiring(fields: dict[str, Any]) -> Wiring:
    links = fields.get("model-connect") or []
    if not (isinstance(links, list) and all(isinstance(link, dict) for link in links)):
        raise ModelError('write "model-connect" like [{"from": "0:0:0", "to": ["1:0:0"]}]')
    edges = [(_port(link.get("from")), to) for link in links for to in _ports(link, "to")]
    if not (outputs := _ports(fields, "pkg-outputs")):
        raise ModelError('it connects several models, and lists no "pkg-outputs"')
    return Wiring(_ports(fields, "pkg-inputs"), outputs, tuple(edges))


def _ports(fields: dict[str, Any], key: str) -> tuple[Port, ...]:
    return tuple(map(_port, _strings(fields, key)))


def _port(text: object) -> Port:
    match = re.fullmatch(":".join([r"\s*(\d{1,9})\s*"] * 3), str(text))
    if not match:
        raise ModelError(f"{text!r} must be three numbers, as model:subgraph:position")
    model, subgraph, position = map(int, match.groups())
    if subgraph:
        raise UnsupportedError(f"{text!r} names subgraph {subgraph}; only subgraph 0 connects")
    return Port(model, position)


def _strings(fields: dict[str, Any], key: str) -> tuple[str, ...]:
    value = fields.get(key) or []
    values = [value] if isinstance(value, str) else value
    if not (isinstance(values, list) and all(isinstance(entry, str) for entry in values)):
        raise ModelError(f'"{key}" must be a list of strings')
    return tuple(values)
