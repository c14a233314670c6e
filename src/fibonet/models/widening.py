"""A network for grey images, made to take several sequences as its channels."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError
from fibonet.models.backbone import Encoder
from fibonet.models.probing import evaluating


def widened(network: nn.Module, image_size: int, channels: int) -> nn.Module:
    """`network`, with `channels` inputs to its first convolution. It takes a grey image as all of them."""
    if channels == 1:
        return network
    try:
        with torch.random.fork_rng(devices=[]), evaluating(network), torch.no_grad():
            first = _first_convolution(network, torch.zeros(1, 1, image_size, image_size))
            first.weight = nn.Parameter(spread(first.weight, channels), first.weight.requires_grad)
            first.in_channels = channels
            first.register_forward_pre_hook(_repeat_grey)
            for encoder in network.modules():
                if isinstance(encoder, Encoder):
                    encoder.mean, encoder.std = (
                        _cycled(encoder.mean, channels),
                        _cycled(encoder.std, channels),
                    )
            network(torch.zeros(1, channels, image_size, image_size))
    except (RuntimeError, ValueError, LookupError) as error:
        raise FibonetError(
            f"{type(network).__name__} cannot take {channels} sequences, as they must go straight into one "
            "convolution. Choose another network, or set --data.sequences grey."
        ) from error
    return network


def spread(weight: Tensor, channels: int) -> Tensor:
    """A convolution's weight for other `channels`, with the same answer to a grey image."""
    cycled = _cycled(weight, channels)
    return cycled + (weight.sum(1, keepdim=True) - cycled.sum(1, keepdim=True)) / channels


def _cycled(values: Tensor, channels: int) -> Tensor:
    return values[:, torch.arange(channels) % values.shape[1]].contiguous()


def _first_convolution(network: nn.Module, image: Tensor) -> nn.Conv2d:
    called: list[Any] = []
    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: called.append(layer)))
        network(image)
    return called[0]


def _repeat_grey(convolution: Any, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].expand(-1, convolution.in_channels, -1, -1)
