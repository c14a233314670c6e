"""A network's description, apart from its weights: what a config names and a checkpoint stores."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError

DEFAULT_SIZE = 96
_BATCH_PIXELS = 2**18


class Architecture(ABC):
    """Subclass this as a dataclass of plain values to train any network.

    A checkpoint names the subclass and is matched against those already imported, so
    loading one never imports a module of its choosing.
    """

    _by_name: ClassVar[dict[str, type[Architecture]]] = {}

    def __init_subclass__(cls) -> None:
        Architecture._by_name[cls._stored_name()] = cls

    @classmethod
    def _stored_name(cls) -> str:
        # Without the module, which may move; but a user's class never takes the place of one of ours.
        return f"fibonet.{cls.__name__}" if cls.__module__.startswith("fibonet.") else cls.__name__

    @abstractmethod
    def build(self, num_classes: int) -> nn.Module:
        """A network from grey images (N, 1, H, W) in 0 to 1 to logits (N, num_classes)."""

    def assemble(self, num_classes: int, image_size: int, blank: bool = False) -> nn.Module:
        """`build` for one image size. A `blank` network will get stored weights, so it downloads none."""
        return self.build(num_classes)

    @property
    def default_size(self) -> int:
        return DEFAULT_SIZE

    @property
    def fine_tuning_lr(self) -> float | None:
        """The rate that suits pretrained weights; None where all that trains starts from scratch."""
        return None

    @property
    def heat_layer(self) -> str | None:
        """The layer that Grad-CAM reads by default; None for the last that has a grid."""
        return None

    def to_plain(self) -> dict[str, Any]:
        return {"name": self._stored_name(), "options": dict(vars(self))}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> Architecture:
        if plain["name"] not in Architecture._by_name:
            raise FibonetError(
                f"The network {plain['name']!r} is unknown. Upgrade fibonet or, if the network is your own, "
                "import its class in Python before loading the run."
            )
        return Architecture._by_name[plain["name"]](**plain["options"])


def as_input(images: Tensor) -> Tensor:
    """8-bit images (N, H, W) as a network takes them."""
    return images.unsqueeze(1) / 255


def head_of(network: nn.Module) -> str:
    """The name of the last linear layer, whose input is the network's features."""
    linear = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    if not linear:
        raise FibonetError(f"{type(network).__name__} has no features to share. End it with a linear layer.")
    return linear[-1]


def batch_size_for(image_size: int, device: torch.device) -> int:
    """For inference: a batch that stays in the CPU's caches. A GPU wants a larger one."""
    return max(1, _BATCH_PIXELS * (1 if device.type == "cpu" else 16) // image_size**2)


def with_fast_layout(network: nn.Module, device: torch.device) -> nn.Module:
    """`network` on `device`, channels-last on the CPU and CUDA. Its activations follow its weights."""
    layout = torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]
