"""Batch norm that trains quickly on narrow channels-last activations on the CPU.

Torch's kernel sums into one row of C numbers a thread, and with few channels its threads slow each
other down. Viewed as (N·H, W·C) the same memory has long rows; the W column statistics of each
channel are merged afterwards.
"""

from typing import Any

import torch
from torch import Tensor, nn

# Below this many pixels a channel, the extra small operations cost more than they save.
_MIN_PIXELS = 4096


def _as_rows(maps: Tensor) -> Tensor:
    batch, channels, height, width = maps.shape
    return maps.permute(0, 2, 3, 1).reshape(batch * height, width * channels)


def _as_maps(rows: Tensor, like: Tensor) -> Tensor:
    batch, channels, height, width = like.shape
    return rows.view(batch, height, width, channels).permute(0, 3, 1, 2)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor
    ) -> Tensor:
        ctx.save_for_backward(maps, weight, mean, inverse_std)
        width = maps.shape[3]
        scale = weight * inverse_std
        shift = bias - mean * scale
        # Written through a view so that the result owns its memory and allows in-place operations.
        result = torch.empty_like(maps)
        torch.addcmul(shift.repeat(width), _as_rows(maps), scale.repeat(width), out=_as_rows(result))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        maps, weight, mean, inverse_std = ctx.saved_tensors
        width, pixels = maps.shape[3], maps.numel() // len(weight)
        rows, grad_rows = _as_rows(maps), _as_rows(grad)
        _, weight_columns, bias_columns = torch.ops.aten.native_batch_norm_backward(
            grad_rows,
            rows,
            weight=weight.repeat(width),
            running_mean=None,
            running_var=None,
            save_mean=mean.repeat(width),
            save_invstd=inverse_std.repeat(width),
            train=True,
            eps=0.0,
            output_mask=[False, True, True],
        )
        grad_weight = weight_columns.view(width, -1).sum(0)
        grad_bias = bias_columns.view(width, -1).sum(0)

        scale = weight * inverse_std
        slope = -scale * inverse_std * grad_weight / pixels
        offset = -scale * grad_bias / pixels - slope * mean
        result = torch.addcmul(offset.repeat(width), rows, slope.repeat(width))
        result.addcmul_(grad_rows, scale.repeat(width))
        return _as_maps(result, maps), grad_weight, grad_bias, None, None


class NarrowBatchNorm(nn.BatchNorm2d):
    """`nn.BatchNorm2d` with its default settings: the same results, to rounding, and the same state."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)

    def forward(self, input: Tensor) -> Tensor:
        pixels = input.numel() // self.num_features
        if not (
            self.training
            and input.is_cpu
            and input.dtype == torch.float32
            and pixels >= _MIN_PIXELS
            and self.momentum is not None
            and input.is_contiguous(memory_format=torch.channels_last)
        ):
            return super().forward(input)

        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        with torch.no_grad():
            means, variances = torch.batch_norm_update_stats(_as_rows(input), None, None, 0.0)
            between, mean = torch.var_mean(means.view(-1, self.num_features), dim=0, correction=0)
            variance = between + variances.view(-1, self.num_features).mean(0)
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * pixels / (pixels - 1), self.momentum)
            self.num_batches_tracked += 1
        return _Normalise.apply(input, self.weight, self.bias, mean, (variance + self.eps).rsqrt())
