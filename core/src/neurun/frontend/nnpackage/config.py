"""A package's config file, less what only ONE's runtime can act on."""

import logging

from neurun.frontend.nnpackage.files import Files, inside
from neurun.frontend.nnpackage.manifest import Manifest
from neurun.settings import EXECUTORS, find_op, split_list

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())  # or Python would print the warnings

_PER_OP = "OP_BACKEND_"
_BACKENDS_OF_ONE = {
    *("acl_cl", "acl_neon", "bcq", "builtin", "ggml", "gpu_cl"),
    *("ruy", "srcn", "train", "trix", "xnnpack"),
}
# ONE has one name for each of these.
_OP_GROUPS = {
    "ArgMinMax": "ARG_MAX ARG_MIN",
    "BinaryArithmetic": "ADD SUB MUL DIV",
    "Comparison": "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL",
    "ElementwiseActivation": "ELU LEAKY_RELU LOGISTIC RELU RELU6 RELU_N1_TO_1 TANH",
    "ElementwiseBinary": "FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM",
    "ElementwiseUnary": "ABS CAST COS DEQUANTIZE EXP FLOOR LOG LOGICAL_NOT NEG QUANTIZE ROUND "
    "RSQRT SIN SQRT SQUARE ZEROS_LIKE",
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reduce": "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD",
}


def read_config(package: Files, manifest: Manifest) -> dict[str, str]:
    """Settings, under the names of their variables without NEURUN_."""
    if not manifest.config:
        return {}
    name = f"metadata/{inside(manifest.config)}"
    if package.size(name) is None:
        logger.warning("%s has no file %r, so it runs without its settings", package.label, name)
        return {}

    def pass_over(what: str, reason: str) -> None:
        logger.warning("%s: passing over %r in %r: %s", package.label, what, name, reason)

    def without_backends_of_one(value: str) -> str:
        kept = []
        for entry in split_list(value):  # a name, or index=name
            if entry.rpartition("=")[2].strip() in _BACKENDS_OF_ONE:
                pass_over(entry, "only ONE has that backend")
            else:
                kept.append(entry)
        return ";".join(kept)

    settings = {}
    for key, value in _entries(package.read_text(name)).items():
        if key == "OP_BACKEND_MAP" and manifest.wiring:
            pass_over(key, "it does not say which model's ops it counts")
        elif keys := _backend_keys(key):
            settings.update(dict.fromkeys(keys, without_backends_of_one(value)))
        elif key == "EXECUTOR" and value.lower() in EXECUTORS:
            settings[key] = value
        elif key == "NUM_THREADS":
            settings[key] = "" if value in ("-1", "0") else value  # ONE's words for the default
        else:  # which covers each key that names a file
            pass_over(f"{key}={value}", "a package cannot set that in neurun")
    backends = [settings.pop(key, "") for key in ("OP_BACKEND_ALLOPS", "BACKENDS")]
    settings["BACKENDS"] = ";".join(filter(None, backends))
    return {key: value for key, value in settings.items() if value}


def _entries(text: str) -> dict[str, str]:
    pairs = (line.partition("#")[0].partition("=") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs if value.strip()}


def _backend_keys(key: str) -> list[str]:
    """What a key stands for, if it is one that names backends."""
    if key in ("BACKENDS", "OP_BACKEND_ALLOPS", "OP_BACKEND_MAP"):
        return [key]
    if not key.startswith(_PER_OP):
        return []
    name = key.removeprefix(_PER_OP)
    return [_PER_OP + op for op in _OP_GROUPS.get(name, name).split() if find_op(op)]
