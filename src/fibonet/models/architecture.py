"""A network's description, apart from its weights: what a config names and a checkpoint stores."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError, some
from fibonet.plain import as_plain

_BATCH_PIXELS = 2**18


class Architecture(ABC):
    """Subclass this as a dataclass of plain values to train any network.

    A checkpoint names the subclass and is matched against those already imported, so
    loading one never imports a module of its choosing.
    """

    _known: ClassVar[dict[str, dict[str, type[Architecture]]]] = defaultdict(dict)

    def __init_subclass__(cls) -> None:
        Architecture._known[cls._stored_name()][cls._place()] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("fibonet.")

    @classmethod
    def _stored_name(cls) -> str:
        # A user's class never takes the place of one of ours.
        return f"fibonet.{cls.__name__}" if cls.is_built_in() else cls.__name__

    @classmethod
    def _place(cls) -> str:
        return f"{cls.__module__}.{cls.__qualname__}"

    @abstractmethod
    def build(self, num_classes: int) -> nn.Module:
        """A network from grey images (N, 1, H, W) in 0 to 1 to logits (N, num_classes)."""

    def assemble(self, num_classes: int, image_size: int, blank: bool = False) -> nn.Module:
        """`build` for one image size. A `blank` network will get stored weights, so it downloads none."""
        return self.build(num_classes)

    @property
    def default_size(self) -> int | None:
        """The image size that suits the network; None where the data's default does."""
        return None

    @property
    def fine_tuning_lr(self) -> float | None:
        """The rate that suits pretrained weights; None where all that trains starts from scratch."""
        return None

    @property
    def heat_layer(self) -> str | None:
        """The layer that Grad-CAM reads by default; None for the last that has a grid."""
        return None

    @property
    def locator_stages(self) -> list[str] | None:
        """The layers whose maps a locator reads, from fine to coarse; None to have them found."""
        return None

    @property
    def head_dropout(self) -> float:
        """For the features that a locator adds."""
        return getattr(self, "dropout", 0.0) if self.is_built_in() else 0.0

    @property
    def without_locator(self) -> Architecture:
        return self

    def to_plain(self) -> dict[str, Any]:
        # A tuple stays one, so that the class compares equal when it is built again.
        options = {
            name: value if isinstance(value, tuple) else as_plain(value) for name, value in vars(self).items()
        }
        return {"name": self._stored_name(), "place": self._place(), "options": options}

    def to_config(self) -> dict[str, Any]:
        """As a YAML config names a class."""
        return {"class_path": self._place(), "init_args": dict(vars(self))}

    @staticmethod
    def from_config(config: Mapping[str, Any]) -> Architecture:
        place = config["class_path"]
        prefix = "fibonet." if place.startswith("fibonet.") else ""
        name = prefix + place.rpartition(".")[2]
        return Architecture.from_plain({"name": name, "place": place, "options": config.get("init_args", {})})

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> Architecture:
        """The class at the stored place or, as modules move, the only one of the stored name."""
        name, namesakes = plain["name"], Architecture._known[plain["name"]]
        found = [namesakes[plain["place"]]] if plain.get("place") in namesakes else list(namesakes.values())
        if not found:
            raise FibonetError(
                f"The network {name!r} is unknown. Upgrade fibonet or, if the network is your own, "
                "import its class in Python before loading the run."
            )
        if len(found) > 1:
            raise FibonetError(
                f"The network {name!r} could be any of {some(namesakes)}. Import only the trained one."
            )
        try:
            return found[0](**plain["options"])
        except TypeError as error:
            raise FibonetError(
                f"{found[0]._place()} has other options than the {name!r} that was trained. Import that one."
            ) from error


def as_input(images: Tensor) -> Tensor:
    """8-bit images, (N, H, W) or (N, H, W, C), as a network takes them."""
    return (images.unsqueeze(1) if images.ndim == 3 else images.permute(0, 3, 1, 2)) / 255


def batch_size_for(image_size: int, device: torch.device) -> int:
    """For inference: a batch that stays in the CPU's caches. A GPU wants a larger one."""
    return max(1, _BATCH_PIXELS * (1 if device.type == "cpu" else 16) // image_size**2)


def with_fast_layout(network: nn.Module, device: torch.device) -> nn.Module:
    """`network` on `device`, channels-last on the CPU and CUDA. Its activations follow its weights."""
    layout = torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]
