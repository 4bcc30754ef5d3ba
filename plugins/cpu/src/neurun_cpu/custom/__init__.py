"""The custom ops that published models carry, offered through the public kernel-builder hook.

Every `load` imports this module, so it only names the ops. Each is imported when a model uses it.
"""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, cast

from neurun.ir import Array, Graph, Shape, ops
from neurun.plugin import CustomNode, KernelBuilder, KernelParams

if TYPE_CHECKING:
    from neurun_cpu.custom.definition import CustomOp

DEFINITIONS = {
    "TFLite_Detection_PostProcess": "litert.detection:DetectionPostProcess",
    "AudioSpectrogram": "litert.audio:AudioSpectrogram",
    "Mfcc": "litert.audio:Mfcc",
    "NumericVerify": "litert.quantizer:NumericVerify",
    "aeq.hadamard_rotation": "litert.quantizer:HadamardRotation",
    "odml.scaled_dot_product_attention": "litert.attention:Attention",
    "odml.update_external_kv_cache": "litert.attention:UpdateExternalKvCache",
    "Convolution2DTransposeBias": "mediapipe.convolution:TransposeConvBias",
    "MaxPoolingWithArgmax2D": "mediapipe.pooling:MaxPoolingWithArgmax",
    "MaxUnpooling2D": "mediapipe.pooling:MaxUnpooling",
    "Landmarks2TransformMatrix": "mediapipe.landmarks:LandmarksToMatrix",
    "TransformLandmarks": "mediapipe.landmarks:TransformLandmarks",
    "TransformTensor": "mediapipe.sampling:TransformTensor",
    "TransformTensorBilinear": "mediapipe.sampling:TransformTensor",
    "Resampler": "mediapipe.sampling:Resampler",
    "PosenetDecoderOp": "coral.posenet:PosenetDecoder",
    "SignalWindow": "signal.spectrum:Window",
    "SignalFftAutoScale": "signal.spectrum:FftAutoScale",
    "SignalRfft": "signal.spectrum:Rfft",
    "SignalIrfft": "signal.spectrum:Irfft",
    "SignalEnergy": "signal.spectrum:Energy",
    "SignalFilterBank": "signal.filter_bank:FilterBank",
    "SignalFilterBankSquareRoot": "signal.filter_bank:SquareRoot",
    "SignalFilterBankLog": "signal.filter_bank:Log",
    "SignalFilterBankSpectralSubtraction": "signal.noise:SpectralSubtraction",
    "SignalPCAN": "signal.noise:Pcan",
    "SignalDelay": "signal.streams:Delay",
    "SignalFramer": "signal.streams:Framer",
    "SignalOverlapAdd": "signal.streams:OverlapAdd",
    "SignalStacker": "signal.streams:Stacker",
    "AddV2": "tensorflow.builtins:AddV2",
    "All": "tensorflow.builtins:All",
    "BatchMatMulV2": "tensorflow.builtins:BatchMatMul",
    "BroadcastTo": "tensorflow.builtins:BroadcastTo",
    "FusedBatchNormV3": "tensorflow.builtins:FusedBatchNorm",
    "MatMul": "tensorflow.builtins:MatMul",
    "Einsum": "tensorflow.kernels:Einsum",
    "Erf": "tensorflow.kernels:Erf",
    "MatrixBandPart": "tensorflow.kernels:MatrixBandPart",
    "StatelessRandomUniform": "tensorflow.kernels:StatelessRandomUniform",
}


class LazyBuilder(KernelBuilder):
    """Serves the hook from a `CustomOp` class, named as "module:class"."""

    def __init__(self, place: str) -> None:
        self._place = place

    @cached_property
    def definition(self) -> "type[CustomOp]":
        module, name = self._place.split(":")
        return cast("type[CustomOp]", getattr(import_module(f"{__name__}.{module}"), name))

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], None]:
        return self.definition.checked(params.node).kernel(params)

    def output_shapes(self, node: CustomNode) -> list[Shape]:
        return self.definition.checked(node).output_shapes(*node.inputs)

    def expand(self, node: CustomNode) -> Graph | None:
        return self.definition.checked(node).expand(node)

    def initial_state(self, op: ops.Custom) -> tuple[Array, ...]:
        return self.definition.parse(op).initial_state()
