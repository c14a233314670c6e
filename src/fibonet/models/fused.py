"""ReLU, batch norm and max pooling as one step, for channels-last maps on the CPU.

There the three cost nearly as much as the convolutions, for two reasons that this module removes:

- Each passes over the full-size maps. But a norm with positive weights keeps the order of a channel's
  values, so the pooling can come first, and the norm and most of its gradient then cover a quarter.
- Torch's norm sums into one row of C numbers a thread, and with few channels its threads slow each
  other down. Viewed as (N·H, W·C) the same memory has long rows, whose column sums are merged afterwards.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Below this many pixels a channel, the extra small operations cost more than they save.
_MIN_PIXELS = 4096


def is_untouched(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether skipping the layer's own call is safe: nothing has replaced, hooked or pruned it."""
    hooks = (layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks)
    return type(layer) is kind and not any(hooks)


def can_fuse(maps: Tensor, layers: Sequence[Any]) -> bool:
    """`layers` are those that follow the convolution. The Function has no gradient for evaluation mode."""
    kinds = (nn.ReLU, nn.BatchNorm2d, nn.MaxPool2d)
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or not maps.is_cpu:
        return False
    if not (2 <= len(layers) <= len(kinds) and all(map(is_untouched, layers, kinds, strict=False))):
        return False
    norm = layers[1]
    is_learning = any(parameter.requires_grad for parameter in norm.parameters())
    return (
        maps.dtype in (torch.float32, torch.bfloat16)
        and maps.numel() >= _MIN_PIXELS * maps.shape[1]
        and maps.is_contiguous(memory_format=torch.channels_last)
        and norm.affine
        and norm.track_running_stats
        and norm.weight.dtype == torch.float32
        and (norm.training or not (maps.requires_grad or (torch.is_grad_enabled() and is_learning)))
        and bool(norm.weight.min() > 0)
    )


def relu_norm_pool(maps: Tensor, norm: Any, pooled: bool) -> Tensor:
    """What the plain layers compute, to rounding, and their effect on `norm`. Overwrites `maps`."""
    if norm.training:
        return _ReluNormPool.apply(maps, norm.weight, norm.bias, norm, pooled)
    maps = (F.max_pool2d(maps, 2, ceil_mode=True) if pooled else maps).relu_()
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return _affine(maps, scale, norm.bias - norm.running_mean * scale, out=maps)


class _ReluNormPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any, pooled: bool) -> Tensor:
        # A convolution's gradient does not need its output.
        maps = maps.detach().relu_()
        mean, inverse_std = _statistics(maps, norm)
        kept, places = F.max_pool2d(maps, 2, ceil_mode=True, return_indices=True) if pooled else (maps, None)
        ctx.save_for_backward(maps, kept, places, weight, mean, inverse_std)
        scale = weight * inverse_std
        return _affine(kept, scale, bias - mean * scale, out=torch.empty_like(kept))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        maps, kept, places, weight, mean, inverse_std = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        width, pixels = kept.shape[3], maps.numel() // len(weight)
        _, *columns = torch.ops.aten.native_batch_norm_backward(
            _rows(grad),
            _rows(kept),
            weight=weight.repeat(width),
            running_mean=None,
            running_var=None,
            save_mean=mean.repeat(width),
            save_invstd=inverse_std.repeat(width),
            train=True,
            eps=0.0,
            output_mask=[False, True, True],
        )
        grad_weight, grad_bias = (sums.view(width, -1).sum(0) for sums in columns)

        # Every pixel moves the statistics; only those that the pooling kept move the output directly.
        scale = weight * inverse_std
        slope = -scale * inverse_std * grad_weight / pixels
        result = _affine(maps, slope, -scale * grad_bias / pixels - slope * mean, out=torch.empty_like(maps))
        scales = scale.to(grad.dtype).repeat(width)
        if places is None:
            _rows(result).addcmul_(_rows(grad), scales)
        else:
            direct = (_rows(grad) * scales).view(_pixels(grad).shape)
            _pixels(result).scatter_add_(1, _pixels(places), direct)
        torch.ops.aten.threshold_backward.grad_input(result, maps, 0, grad_input=result)
        return result, grad_weight, grad_bias, None, None


def _statistics(maps: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation of each channel. Updates `norm`'s running ones."""
    channels, rows = maps.shape[1], _rows(maps)
    # Float32 buffers make the kernel answer in float32 for bfloat16 maps too.
    unused = torch.zeros(2, rows.shape[1], dtype=torch.float32)
    means, variances = torch.batch_norm_update_stats(rows, unused[0], unused[1], 0.0)
    between, mean = torch.var_mean(means.view(-1, channels), dim=0, correction=0)
    variance = between + variances.view(-1, channels).mean(0)
    pixels = maps.numel() // channels
    norm.num_batches_tracked += 1
    momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, momentum)
    norm.running_var.lerp_(variance * pixels / (pixels - 1), momentum)
    return mean, (variance + norm.eps).rsqrt()


def _affine(maps: Tensor, scale: Tensor, shift: Tensor, out: Tensor) -> Tensor:
    scale, shift = scale.repeat(maps.shape[3]), shift.repeat(maps.shape[3])
    if maps.dtype == torch.float32:
        torch.addcmul(shift, _rows(maps), scale, out=_rows(out))
    else:
        # The norm's own kernel takes float32 factors. Rounded ones would shift each channel.
        neutral = torch.zeros_like(shift), torch.ones_like(scale)
        results = _rows(out), shift.new_empty(0), shift.new_empty(0)
        torch.native_batch_norm(_rows(maps), scale, shift, *neutral, False, 0.0, 1e-12, out=results)
    return out


def _rows(maps: Tensor) -> Tensor:
    batch, channels, height, width = maps.shape
    return maps.permute(0, 2, 3, 1).view(batch * height, width * channels)


def _pixels(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).view(len(maps), -1, maps.shape[1])
