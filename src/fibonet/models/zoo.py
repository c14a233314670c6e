"""timm's and torchvision's networks by name, without their classifiers. Each library is imported on use."""

import difflib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fibonet.errors import FibonetError, some

_TORCHVISION = "torchvision/"


@dataclass(frozen=True)
class ZooModel(ABC):
    name: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    has_fixed_size: bool

    @property
    def is_transformer(self) -> bool:
        return self.has_fixed_size or bool(re.search("vit|vt|swin|former|xcit|eva", self.name))

    def untrained(self, size: int, dense_layers: bool) -> nn.Module:
        try:
            return self._create(size, dense_layers, pretrained=False, file=None)
        except (AssertionError, RuntimeError, ValueError) as error:
            raise FibonetError(f"{self.name} cannot be built for {size} px. Use {self.size}.") from error

    def pretrained(self, size: int, dense_layers: bool, weights_file: str | None) -> nn.Module:
        file = Path(weights_file).expanduser() if weights_file else None
        if file and not file.is_file():
            raise FibonetError(f"{file} is not a file. Give weights_file the weights of {self.name}.")
        try:
            return self._create(size, dense_layers, pretrained=True, file=file)
        except FibonetError:
            raise
        except Exception as error:  # The hubs' clients and the file formats raise many unrelated types.
            # A size that it cannot take is not the weights' fault.
            self.untrained(size, dense_layers)
            if file:
                raise FibonetError(f"{file} does not hold the weights of {self.name}. Check both.") from error
            raise FibonetError(
                f"The weights of {self.name} could not be fetched ({type(error).__name__}). Check the "
                "connection, give a local weights_file, or ask for random weights with pretrained: false."
            ) from error

    @abstractmethod
    def _create(self, size: int, dense_layers: bool, pretrained: bool, file: Path | None) -> nn.Module:
        """A network from normalised images to one vector an image."""


@dataclass(frozen=True)
class _TimmModel(ZooModel):
    def _create(self, size: int, dense_layers: bool, pretrained: bool, file: Path | None) -> nn.Module:
        import timm

        options: dict[str, Any] = {"img_size": size} if self.has_fixed_size and size != self.size else {}
        if file:
            options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
        body = timm.create_model(self.name, pretrained, num_classes=0, **options)
        if not dense_layers and hasattr(body, "pre_logits"):
            body.pre_logits = nn.Identity()
        return body


@dataclass(frozen=True)
class _TorchvisionModel(ZooModel):
    architecture: str
    weights: Any

    def _create(self, size: int, dense_layers: bool, pretrained: bool, file: Path | None) -> nn.Module:
        from torchvision import models

        options: dict[str, Any] = {}
        if self.architecture in ("inception_v3", "googlenet"):
            # Downloading sets these, and a stored run must be rebuilt alike without a download.
            options = {"transform_input": True, "aux_logits": True, "init_weights": not pretrained}
        elif self.architecture.startswith("vit"):
            if pretrained and size != self.size:
                raise FibonetError(
                    f"The weights of {self.name} take only {self.size} px. Use that, or timm's ViT."
                )
            options = {"image_size": size}
        weights = self.weights if pretrained and not file else None
        body: Any = models.get_model(self.architecture, weights=weights, **options)
        if file:
            body.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))

        for name, _ in list(body.named_children()):
            if name.casefold().startswith("aux"):
                body.aux_logits = False
                setattr(body, name, None)
        if not dense_layers and isinstance(body, models.VGG | models.AlexNet):
            body.avgpool, body.classifier = nn.AdaptiveAvgPool2d(1), nn.Identity()
        else:
            weighted = [
                name for name, layer in body.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)
            ]
            body.set_submodule(weighted[-1], nn.Identity())
        return body


@cache
def find_model(name: str) -> ZooModel:
    """A name without the prefix is timm's, unless only torchvision has it."""
    import timm
    from torchvision import models

    bare = name.strip().casefold().removeprefix(_TORCHVISION)
    architecture, _, tag = bare.partition(".")
    in_torchvision = models.list_models(models)
    # Not `hf-hub:` names, which timm would look up again whenever the run is opened.
    if ":" not in bare and timm.is_model(architecture) and not name.casefold().startswith(_TORCHVISION):
        try:
            config: Any = timm.get_pretrained_cfg(bare) or timm.models.PretrainedCfg()
        except RuntimeError as error:
            tagged = timm.list_pretrained(f"{architecture}.*")
            raise FibonetError(f"timm has no weights {name!r}. It has {some(tagged, 8)}.") from error
        return _TimmModel(bare, config.input_size[-1], config.mean, config.std, config.fixed_input_size)
    if architecture in in_torchvision:
        choices = models.get_model_weights(architecture).__members__
        if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
            raise FibonetError(f"torchvision has no weights {name!r}. It has {some(choices)}.")
        transforms = weights.transforms()
        return _TorchvisionModel(
            name,
            transforms.crop_size[0],
            tuple(transforms.mean),
            tuple(transforms.std),
            False,
            architecture,
            weights,
        )
    close = difflib.get_close_matches(architecture, {*timm.list_models(), *in_torchvision})
    raise FibonetError(
        f"Neither timm nor torchvision has a network {name!r}. "
        + (f"Did you mean {some(close)}?" if close else "`timm.list_pretrained()` lists the names.")
    )
