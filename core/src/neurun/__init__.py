"""Run .tflite and .circle models on backends that arrive as pip packages.

    session = neurun.load("mobilenet.tflite")
    (scores,) = session.run(image)

Plugin authors import `neurun.plugin`, `neurun.ir` and `neurun.testing`;
every other module is private.
"""

from neurun.compiler.placement import Placement
from neurun.errors import (
    BackendError,
    Error,
    InputError,
    ModelError,
    SettingError,
    UnsupportedError,
)
from neurun.frontend import read_model
from neurun.ir import Layout, OperandInfo, Quantization
from neurun.plugin.cache import CacheFolder
from neurun.plugin.status import BackendStatus, KernelStatus, installed_backends, installed_kernels
from neurun.runtime.io_description import IODescription
from neurun.runtime.outputs import Outputs
from neurun.runtime.runner import Runner
from neurun.runtime.session import Session, load
from neurun.runtime.tracing.profile import OpTime, Profile
from neurun.runtime.tracing.spans import Span
from neurun.runtime.user_tensor import UserTensor

__all__ = [
    "BackendError",
    "BackendStatus",
    "CacheFolder",
    "Error",
    "IODescription",
    "InputError",
    "KernelStatus",
    "Layout",
    "ModelError",
    "OpTime",
    "OperandInfo",
    "Outputs",
    "Placement",
    "Profile",
    "Quantization",
    "Runner",
    "Session",
    "SettingError",
    "Span",
    "UnsupportedError",
    "UserTensor",
    "installed_backends",
    "installed_kernels",
    "load",
    "read_model",
]
