"""The default kinds of augmentation on whole batches, in torch. The tests compare each with albumentations.

The parameters are drawn on the host, so a seed gives the same pictures on any device.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fibonet.data.augmentation import Augmentation, draw_sequence_changes

_LEVELS = np.arange(256)


def sent(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """A copy to CUDA waits for the work before it, unless it starts from pinned memory."""
    tensor = torch.as_tensor(values)
    # Elsewhere, nothing keeps the source alive until a copy that does not block has read it.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class Step:
    """Does to images (N, H, W, C) and masks (N, H, W, 1) what the albumentations `transform` does to one."""

    arguments: tuple[str, ...] = ()

    def __init__(self, transform: Any) -> None:
        self.transform = transform

    def draw(self, generator: np.random.Generator, count: int, size: int) -> NDArray[Any]:
        """The parameters of each image. Those of an image that is passed over change nothing."""
        raise NotImplementedError

    def apply(self, images: Tensor, masks: Tensor | None, drawn: Any) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError

    def _chosen(self, generator: np.random.Generator, count: int) -> NDArray[np.bool_]:
        return generator.random(count) < self.transform.p


class HorizontalFlip(Step):
    def draw(self, generator: np.random.Generator, count: int, size: int) -> NDArray[Any]:
        return self._chosen(generator, count)

    def apply(self, images: Tensor, masks: Tensor | None, drawn: Any) -> tuple[Tensor, Tensor | None]:
        flips = sent(drawn, images.device).view(-1, 1, 1, 1)
        return images.flip(2).where(flips, images), None if masks is None else masks.flip(2).where(
            flips, masks
        )


class Affine(Step):
    """Its parameters are the scales in x and y, the degrees, and the shifts in x and y in whole pixels."""

    arguments = ("scale", "rotate", "translate_percent")

    def draw(self, generator: np.random.Generator, count: int, size: int) -> NDArray[Any]:
        scale, shift = self.transform.scale, self.transform.translate_percent or dict.fromkeys("xy", (0, 0))
        low, high = np.array([scale["x"], scale["y"], self.transform.rotate, shift["x"], shift["y"]]).T
        drawn = low + (high - low) * generator.random((count, 5))
        drawn[:, 3:] = np.trunc(drawn[:, 3:] * size)
        return np.where(self._chosen(generator, count)[:, None], drawn, [1, 1, 0, 0, 0])

    def apply(self, images: Tensor, masks: Tensor | None, drawn: Any) -> tuple[Tensor, Tensor | None]:
        _, size, _, channels = images.shape
        planes = (images if masks is None else torch.cat([images, masks], 3)).permute(0, 3, 1, 2).float()
        grid = F.affine_grid(sent(_sources(drawn, size), images.device), [*planes.shape], align_corners=False)
        moved = F.grid_sample(planes, grid, align_corners=False).round_().byte().permute(0, 2, 3, 1)
        return moved[..., :channels], None if masks is None else moved[..., channels:]


class RandomGamma(Step):
    arguments = ("gamma_limit",)

    def draw(self, generator: np.random.Generator, count: int, size: int) -> NDArray[Any]:
        low, high = self.transform.gamma_limit
        return np.where(self._chosen(generator, count), generator.uniform(low, high, count) / 100, 1)

    def apply(self, images: Tensor, masks: Tensor | None, drawn: Any) -> tuple[Tensor, Tensor | None]:
        gammas = drawn[:, None, None]
        # Rounded down, as in albumentations, which would cost some levels 1 even at a gamma of 1.
        tables = np.where(gammas == 1, _LEVELS, 255 * (_LEVELS / 255) ** gammas).astype(np.uint8)
        return _looked_up(images, tables), masks


_STEPS: dict[str, type[Step]] = {kind.__name__: kind for kind in (HorizontalFlip, Affine, RandomGamma)}


def unsupported(steps: Sequence[dict[str, Any]]) -> str | None:
    """The first transform or argument that only albumentations has."""
    for step in steps:
        if (name := step["name"]) not in _STEPS:
            return name
        if others := sorted(step.keys() - {"name", "p", *_STEPS[name].arguments}):
            return f"`{others[0]}` of {name}"
    return None


class DeviceAugmentation:
    """Stands in for `augmentation`, which must have nothing `unsupported`."""

    def __init__(self, augmentation: Augmentation) -> None:
        self.steps = [_STEPS[type(transform).__name__](transform) for transform in augmentation.transforms]

    def __call__(self, images: Tensor, masks: Tensor | None, seed: int) -> tuple[Tensor, Tensor | None]:
        """For 8-bit images, (N, H, W) or (N, H, W, C), and masks (N, H, W)."""
        shape = images.shape
        count, size = shape[:2]
        images, masks = images.view(count, size, size, -1), None if masks is None else masks[..., None]
        # Another stream than that of the sequences.
        generator = np.random.default_rng([seed, 1])
        for step in self.steps:
            images, masks = step.apply(images, masks, step.draw(generator, count, size))
        if len(shape) == 4:
            images = with_varied_sequences(images, seed)
        return images.contiguous().view(shape), None if masks is None else masks[..., 0].contiguous()


def with_varied_sequences(images: Tensor, seed: int) -> Tensor:
    """Gives what its namesake in `augmentation` gives."""
    tables, lacking = draw_sequence_changes(len(images), images.shape[3], seed)
    images = _looked_up(images, tables)
    present = images.amax((1, 2), keepdim=True) > 0
    mean = images.sum(3, keepdim=True, dtype=torch.float32) / present.sum(3, keepdim=True).clamp(min=1)
    return mean.round_().byte().where(sent(lacking, images.device).view(-1, 1, 1, 1) & ~present, images)


def _looked_up(images: Tensor, tables: NDArray[np.uint8]) -> Tensor:
    """`tables` are (N, C, 256), or (N, 1, 256) to treat the channels alike."""
    levels = sent(tables, images.device).mT.expand(-1, -1, images.shape[3])
    return levels.gather(1, images.flatten(1, 2).long()).view(images.shape)


def _sources(drawn: NDArray[Any], size: int) -> NDArray[np.float32]:
    """The matrices (N, 2, 3) from a place in the result to its source. An image spans -1 to 1."""
    radians = np.deg2rad(drawn[:, 2])
    cos, sin = np.cos(radians), np.sin(radians)
    undone = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2) / drawn[:, :2, None]
    return np.concatenate([undone, undone @ (-2 / size * drawn[:, 3:, None])], 2).astype(np.float32)
