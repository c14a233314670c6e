"""The locator: a light decoder finds the tumour, and the classifier pools its features there."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fibonet.models.architecture import Architecture
from fibonet.models.grids import PROBES, NoGrid, as_grid, is_grid
from fibonet.models.probing import evaluating, head_of

_MOST_STAGES = 4
_OUTLINE_STRIDE = 4
_ANY_SIZE = 128
# About 2% of a scan is tumour. Starting there spares the first steps a large loss.
_PRIOR_LOGIT = -4.0
# Where nothing is found, the pooling becomes a plain mean.
_LEAST_WEIGHT = 1e-6
# For each thread its own, as several may run one network at once.
_STAGE_OUTPUTS: ContextVar[dict[str, Tensor] | None] = ContextVar("stage_outputs", default=None)


@dataclass
class Located(Architecture):
    """`network` with a locator on its layers `stages`, from fine to coarse. `model.locate` makes one."""

    network: Any
    stages: list[str]
    width: int = 48

    def __post_init__(self) -> None:
        if isinstance(self.network, dict):
            self.network = Architecture.from_plain(self.network)

    @classmethod
    def around(cls, network: Architecture, image_size: int) -> Self:
        """Raises `NoGrid` or `NoHead` for a network that cannot have one."""
        with torch.random.fork_rng(devices=[]):
            module = network.assemble(2, image_size, blank=True)
        head_of(module, image_size)
        return cls(network, network.locator_stages or _stages_of(module, image_size))

    @property
    def without_locator(self) -> Architecture:
        return self.network

    @property
    def heat_layer(self) -> str:
        return "locator.decoder"

    def build(self, num_classes: int) -> nn.Module:
        return self.assemble(num_classes, self.network.default_size or _ANY_SIZE)

    def assemble(self, num_classes: int, image_size: int, blank: bool = False) -> LocatingNet:
        body = self.network.assemble(num_classes, image_size, blank)
        return LocatingNet(body, self.stages, self.width, image_size, self.network.head_dropout)

    def to_plain(self) -> dict[str, Any]:
        options = {"network": self.network.to_plain(), "stages": list(self.stages), "width": self.width}
        return {"name": self._stored_name(), "place": self._place(), "options": options}


class Decoder(nn.Module):
    """A feature pyramid (Lin et al. 2017): each stage's maps are added to the enlarged coarser ones."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels)
        self.blocks = nn.ModuleList(_block(width) for _ in range(max(1, len(channels) - 1)))

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        *finer, maps = (lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True))
        if not finer:
            return self.blocks[0](maps)
        for block, fine in zip(self.blocks, reversed(finer), strict=True):
            maps = block(fine + F.interpolate(maps, fine.shape[2:], mode="bilinear"))
        return maps


class Locator(nn.Module):
    """From a network's stages to the decoder's maps, and to `split` × `split` logits for each cell."""

    def __init__(self, channels: Sequence[int], width: int, split: int) -> None:
        super().__init__()
        self.decoder = Decoder(channels, width)
        self.outline = nn.Conv2d(width, split**2, 1)
        nn.init.constant_(self.outline.get_parameter("bias"), _PRIOR_LOGIT)
        self.split = split

    def forward(self, stages: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        maps = self.decoder(stages)
        return maps, F.pixel_shuffle(self.outline(maps).float(), self.split)


class LocatingNet(nn.Module):
    """Its head reads the body's own features, and the body's and the decoder's maps at the tumour."""

    def __init__(
        self, body: nn.Module, stages: Sequence[str], width: int, image_size: int, dropout: float
    ) -> None:
        super().__init__()
        head = head_of(body, image_size)
        classes, features = body.get_submodule(head).get_parameter("weight").shape
        body.set_submodule(head, nn.Identity())
        for name in stages:
            body.get_submodule(name).register_forward_hook(partial(_keep_output, name))
        self.body = body
        with evaluating(body), torch.no_grad():
            _, outputs = self._run_body(torch.zeros(1, 1, image_size, image_size))
        self._shapes = {name: tuple(outputs[name].shape) for name in stages}
        channels, sides = zip(*(as_grid(outputs[name]).shape[1:3] for name in stages), strict=True)
        split = max(1, round(image_size / sides[0] / _OUTLINE_STRIDE))
        self._coarse_cell = round(sides[0] * split / sides[-1])
        self.locator = Locator(channels, width, split)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(features + channels[-1] + width, classes)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward(self, images: Tensor) -> Tensor:
        return self._classify(images)[0]

    def locate(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The classes' logits, and each pixel's logit of being tumour (N, H, W)."""
        logits, outline = self._classify(images)
        return logits, F.interpolate(outline, images.shape[2:], mode="bilinear")[:, 0]

    def _classify(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features, outputs = self._run_body(images)
        stages = [as_grid(outputs[name], shape) for name, shape in self._shapes.items()]
        maps, outline = self.locator(stages)
        # Detached, so that the labels cannot pull the outline to whatever else tells the classes apart.
        weights = outline.detach().sigmoid() + _LEAST_WEIGHT
        pooled = _pooled(stages[-1], weights, self._coarse_cell), _pooled(maps, weights, self.locator.split)
        return self.head(torch.cat([features.float(), self.dropout(torch.cat(pooled, 1))], 1)), outline

    def _run_body(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        outputs: dict[str, Tensor] = {}
        with _STAGE_OUTPUTS.set(outputs):
            return self.body(images), outputs


def _keep_output(name: str, _: nn.Module, __: Any, output: Tensor) -> None:
    if (outputs := _STAGE_OUTPUTS.get()) is not None:
        outputs[name] = output


def _block(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    )


def _pooled(maps: Tensor, weights: Tensor, cell: int) -> Tensor:
    """The weighted mean of `maps`, each of whose cells covers about `cell` × `cell` weights."""
    if cell > 1:
        weights = F.interpolate(F.avg_pool2d(weights, cell, ceil_mode=True), maps.shape[2:], mode="bilinear")
    return (maps * (weights / weights.sum((2, 3), keepdim=True))).sum((2, 3))


def _stages_of(network: nn.Module, image_size: int) -> list[str]:
    """At each resolution, the outermost layer that gives it and, of several, the last."""
    calls: Counter[str] = Counter()
    sides: dict[str, int] = {}

    def note(name: str, _: nn.Module, __: Any, output: Any) -> None:
        calls[name] += 1
        if is_grid(name, output):
            sides[name] = as_grid(output).shape[2]

    with ExitStack() as hooks, evaluating(network), torch.no_grad():
        for name, layer in network.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        network(torch.zeros(PROBES, 1, image_size, image_size))
    once = (name for name in sides if calls[name] == 1)
    by_side = {sides[name]: name for name in sorted(once, key=lambda name: -name.count("."))}
    if not by_side:
        raise NoGrid(f"No layer of {type(network).__name__} has a grid of features.")
    ordered = sorted(by_side, reverse=True)
    # Finer maps cost much and add little, unless they are all that there is.
    usable = [side for side in ordered if side <= -(-image_size // _OUTLINE_STRIDE)] or ordered[-1:]
    return [by_side[side] for side in usable[: _MOST_STAGES - 1] + usable[_MOST_STAGES - 1 :][-1:]]
