"""Any timm or torchvision network under one linear head."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError
from fibonet.models.architecture import Architecture
from fibonet.models.zoo import ZooModel, find_model


@dataclass
class Backbone(Architecture):
    """A timm or torchvision network, with its own normalisation and a new linear head.

    Args:
        name: A timm name, best with its tag, or `torchvision/NAME`, optionally with `.WEIGHTS`.
        pretrained: With false, the weights are random.
        frozen: Train the head alone.
        weights_file: The pretrained weights as a local file, in place of a download.
        dense_layers: Keep the hidden dense layers of VGG and AlexNet. With false, the last maps are averaged.
        dropout: Dropout before the head.
    """

    name: str = "resnet18.a1_in1k"
    pretrained: bool = True
    frozen: bool = False
    weights_file: str | None = None
    dense_layers: bool = True
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.dropout < 1:
            raise FibonetError("dropout must be at least 0 and below 1.")
        if self.weights_file and not self.pretrained:
            raise FibonetError(f"{self.name} has a weights_file, but pretrained is false. Leave one out.")

    @property
    def model(self) -> ZooModel:
        return find_model(self.name)

    @property
    def default_size(self) -> int:
        return self.model.size

    @property
    def fine_tuning_lr(self) -> float | None:
        if self.frozen or not self.pretrained:
            return None
        return 5e-5 if self.model.is_transformer else 3e-4

    def build(self, num_classes: int) -> BackboneNet:
        return self.assemble(num_classes, self.default_size)

    def assemble(self, num_classes: int, image_size: int, blank: bool = False) -> BackboneNet:
        return BackboneNet(self.encoder(image_size, blank), num_classes, self.frozen, self.dropout)

    def encoder(self, image_size: int, blank: bool = False) -> Encoder:
        model = self.model
        if self.pretrained and not blank:
            body = model.pretrained(image_size, self.dense_layers, self.weights_file)
        else:
            body = model.untrained(image_size, self.dense_layers)
        return Encoder(body, model, image_size)


class Encoder(nn.Module):
    """From grey images to `width` features an image."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, model: ZooModel, image_size: int) -> None:
        super().__init__()
        self.body = body
        # Stored with the weights, so that a later timm cannot change a run's normalisation.
        self.register_buffer("mean", torch.tensor(model.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(model.std).view(1, -1, 1, 1))
        try:
            with torch.no_grad():
                _, self.width = self.eval()(torch.zeros(1, 1, image_size, image_size)).shape
        except (RuntimeError, AssertionError, ValueError) as error:
            raise FibonetError(
                f"{model.name} does not work at {image_size} px. Its own image size is {model.size}."
            ) from error
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.body((images - self.mean) / self.std)


class BackboneNet(nn.Module):
    def __init__(self, encoder: Encoder, num_classes: int, frozen: bool, dropout: float) -> None:
        super().__init__()
        self.frozen = frozen
        self.encoder = encoder.requires_grad_(False) if frozen else encoder
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(encoder.width, num_classes)
        self.train()

    def train(self, mode: bool = True) -> BackboneNet:
        super().train(mode)
        # Or batch norm's statistics would still follow the new data.
        self.encoder.train(mode and not self.frozen)
        return self

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward_features(self, images: Tensor) -> Tensor:
        return self.encoder(images)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.dropout(self.encoder(images)))
