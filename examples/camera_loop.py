"""Runs a model on frames that another library keeps writing to one NCHW buffer.

python examples/camera_loop.py MODEL
"""

import sys

import numpy as np

import neurun

session = neurun.load(sys.argv[1])
(image,), (scores,) = session.inputs, session.outputs

frame = np.zeros(neurun.Layout.NCHW.arrange(image.shape), image.dtype)
result = np.zeros(scores.shape, scores.dtype)
io = session.bind(inputs=[frame], outputs=[result], layout=["NCHW", "NHWC"])

rng = np.random.default_rng(0)
for number in range(3):
    frame[...] = rng.integers(0, 100, frame.shape)  # a camera would do this
    io.run()
    print(f"frame {number}: class {result.argmax()}")
