"""A torch.nn.Linear for inference. This is the one module that imports PyTorch."""

from typing import Self

import torch

from ._device import Device
from ._native import Weights
from ._types import Precision


class Linear(torch.nn.Module):
    """x W^T + bias through Quadriga's weights, which stay on their device. It has no gradient."""

    bias: torch.Tensor | None

    def __init__(
        self,
        device: Device,
        weights: Weights,
        bias: torch.Tensor | None = None,
        *,
        precision: Precision = "q8",
    ) -> None:
        super().__init__()
        self.quadriga_device = device
        self.weights = weights
        self.precision = precision
        self.in_features = weights.cols
        self.out_features = weights.rows
        self.register_buffer("bias", None if bias is None else bias.detach())

    @classmethod
    def from_linear(
        cls,
        device: Device,
        linear: torch.nn.Linear,
        type: str | None = None,
        *,
        precision: Precision = "q8",
    ) -> Self:
        """Copies a layer, encoding its weights if `type` is a block format or "int4"."""
        matrix = linear.weight.detach()
        rows, cols = matrix.shape
        if str(matrix.device) != device.name:
            matrix = matrix.cpu()
        floats = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
        if type is None or type in floats:
            weights = device.weights(matrix if type is None else matrix.to(floats[type]))
        elif type == "int4":
            nibbles, scales = device.encode_int4(matrix)
            weights = device.weights(nibbles, type, rows, cols, scales=scales)
        else:
            weights = device.weights(device.encode(matrix, type), type, rows, cols)
        return cls(device, weights, linear.bias, precision=precision)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.quadriga_device.matmul(
            x, self.weights, bias=self.bias, precision=self.precision
        )

    def extra_repr(self) -> str:
        return f"{self.weights!r}, bias={self.bias is not None}"
