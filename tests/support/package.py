"""Writes nnpackages. A package is a dictionary from paths to bytes."""

import io
import json
import zipfile

from support.network import Network


def package(*models, config=None, **fields):
    """`fields` go in the manifest, with - for _."""
    files = {f"m{index}.model": model for index, model in enumerate(models)}
    types = ["circle" if model[4:8] == b"CIR0" else "tflite" for model in models]
    manifest = {"major-version": "1", "models": list(files), "model-types": types}
    if config is not None:
        manifest["configs"], files["metadata/config.cfg"] = ["config.cfg"], config.encode()
    manifest |= {key.replace("_", "-"): value for key, value in fields.items()}
    return files | {"metadata/MANIFEST": json.dumps(manifest, indent=2).encode()}


def chain(*models, **fields):
    """Each model feeds the next."""
    links = [{"from": f"{i}:0:0", "to": [f"{i + 1}:0:0"]} for i in range(len(models) - 1)]
    ends = {"pkg_inputs": ["0:0:0"], "pkg_outputs": [f"{len(models) - 1}:0:0"]}
    return package(*models, **ends | {"model_connect": links} | fields)


def zipped(files, top="", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(top + name, data)
    return stream.getvalue()


def unpacked(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def arithmetic(builtin, number, shape=(1, 2), network=Network):
    """A model that combines its input "x" with a number, into "y"."""
    net = network()
    y = net.arithmetic(builtin, net.data(*shape, name="x"), net.constant([number], "float32"))
    net.graph.tensors[y.index].name = "y"
    return net.finish(y)
