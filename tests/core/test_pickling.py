"""A pickled session, opened by a process that has neither its file nor its settings."""

import os
import pickle
import subprocess
import sys

from scipy.special import softmax

import neurun
from support.flow import FlowNetwork
from support.oracle import assert_close, litert

ELSEWHERE = """
import pickle, sys

session, image = pickle.load(sys.stdin.buffer)
resumed = session.run(image)
session.reset()
pickle.dump((resumed, session.run(image), session.explain(), session.settings), sys.stdout.buffer)
"""


def convolution():
    net = FlowNetwork()
    features = net.conv(net.data(1, 6, 6, 3), 8)
    net.graph.tensors[features.index].name = "features"
    return net, features


def features_of(image):
    net, features = convolution()
    return litert(net.finish(features), image)[0]


def running_scores():
    """The softmax of the sum of all the features so far."""
    net, features = convolution()
    handle = net.variable("total")
    net.assign(handle, total := net.plus(net.read(handle, features), features))
    return net, net.finish(net.softmax(total))


def test_a_pickle_carries_all_but_the_code_which_is_compiled_where_it_lands(tmp_path, monkeypatch):
    (net, model), path = running_scores(), tmp_path / "model.tflite"
    path.write_bytes(model)
    (first,), (second,) = net.feed(), net.feed()
    # The cache is shared, as between machines with one home folder.
    elsewhere = os.environ | {
        "NEURUN_CPU_TARGET": "generic",
        "NEURUN_BACKENDS": "reference",
        "NEURUN_NUM_THREADS": "1",
    }
    monkeypatch.setenv("NEURUN_CPU_TARGET", "avx2")
    monkeypatch.setenv("NEURUN_OP_BACKEND_Softmax", "reference")
    session = neurun.load(path, threads=3, extra_outputs=["features"])
    session.run(first)
    path.unlink()

    command, sent = [sys.executable, "-c", ELSEWHERE], pickle.dumps((session, second))
    answer = subprocess.check_output(command, input=sent, env=elsewhere, timeout=300)
    resumed, rewound, explanation, settings = pickle.loads(answer)

    assert "compiled for avx2" in session.explain()
    assert "compiled for generic" in explanation and "avx2" not in explanation
    assert "set by NEURUN_OP_BACKEND_Softmax" in explanation
    assert (settings.backends, settings.threads) == (("cpu",), 3)
    before, features = features_of(first), features_of(second)
    assert_close([resumed[0], resumed["features"]], [softmax(before + features, -1), features])
    assert_close(rewound, [softmax(features, -1), features])
    assert_close(session.run(second), resumed)  # the original's state is its own
