"""What a network does with one fixed image: which layer is its head, and what it answers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError
from fibonet.models.architecture import Architecture


class NoHead(FibonetError):
    """A network that does not end in one linear layer."""


def head_of(network: nn.Module, image_size: int) -> str:
    """The name of the linear layer that gives the logits. Its input is the network's features.

    A network declares it as timm's do, by `get_classifier()`. Declared or not, it must be seen to give the
    logits: the order in which layers were registered says nothing.
    """
    declared = getattr(network, "get_classifier", None)
    candidates = [declared()] if declared else list(network.modules())
    outputs: list[tuple[str, Tensor]] = []

    def note(name: str, _: nn.Module, __: Any, output: Tensor) -> None:
        outputs.append((name, output.clone()))

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear) and layer in candidates:
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        logits = _probe(network, image_size)
    names = [name for name, _ in outputs]
    if not (outputs and torch.equal(outputs[-1][1], logits) and names.count(names[-1]) == 1):
        raise NoHead(
            f"{type(network).__name__} has no features to share. End it with one linear layer, whose output "
            "is the logits, and return that layer from its get_classifier()."
        )
    return names[-1]


def checked_probe(
    architecture: Architecture, network: nn.Module, image_size: int, stored: list[float] | None, file: object
) -> list[float] | None:
    """What a user's network answers, which tells it from a namesake that takes the same weights.

    None for our own networks, and for one that draws random numbers even to predict.
    """
    architecture = architecture.without_locator
    if architecture.is_built_in():
        return None
    with torch.random.fork_rng(devices=[]):
        state = torch.get_rng_state()
        answer = _probe(network, image_size).flatten().tolist()
        if not torch.equal(state, torch.get_rng_state()):
            return None
    if stored and not (
        len(stored) == len(answer) and np.allclose(answer, stored, 1e-3, 1e-3, equal_nan=True)
    ):
        raise FibonetError(
            f"{file} was trained with another {type(architecture).__name__} than the one that is imported. "
            "Import that class as it was in training."
        )
    return answer


def _probe(network: nn.Module, image_size: int) -> Tensor:
    """For a pattern that needs no random numbers, so that it is the same in every release."""
    weight = next(network.parameters())
    pattern = torch.arange(image_size**2).square().remainder(251).view(1, 1, image_size, image_size) / 251
    with evaluating(network), torch.no_grad():
        return network(pattern.to(weight.device, weight.dtype))


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training
