"""`Preprocessing` in torch, so that an exported file can hold it. Images have the same axes as there."""

import torch
from torch import Tensor

from fibonet.data.preprocessing import CLIPPED_SHARE

# In grey levels. Resizing a plain picture leaves rounding errors, which must not be stretched.
_LEAST_RANGE = 1e-3


def prepared(pictures: Tensor, size: int) -> Tensor:
    """8-bit pictures of any size as a run without `crop` sees them. A prepared grey image stays as it is."""
    is_grey = pictures.ndim == 3
    planes = (pictures.unsqueeze(1) if is_grey else pictures.permute(0, 3, 1, 2)).float()
    height, width = planes.shape[2:]
    planes = _stretched(_resizing(height, size) @ planes @ _resizing(width, size).T)
    return planes.squeeze(1) if is_grey else _with_stand_ins(planes).permute(0, 2, 3, 1)


def _resizing(length: int, size: int) -> Tensor:
    """Pillow's bilinear filter as a matrix, as runtimes differ in how their own resizing antialiases."""
    centres = torch.arange(length) + 0.5
    step = (centres[-1] + 0.5) / size
    distances = ((torch.arange(size)[:, None] + 0.5) * step - centres).abs()
    weights = (1 - distances / step.clamp(min=1)).clamp(min=0)
    return weights / weights.sum(dim=1, keepdim=True)


def _stretched(planes: Tensor) -> Tensor:
    pixels = planes.flatten(2)
    rank = int(CLIPPED_SHARE * pixels.shape[2]) + 1
    low, high = (pixels.topk(rank, largest=largest).values[..., -1:, None] for largest in (False, True))
    gain = (high - low > _LEAST_RANGE) * 255 / (high - low).clamp(min=_LEAST_RANGE)
    return ((planes - low) * gain).clamp(0, 255).round()


def _with_stand_ins(planes: Tensor) -> Tensor:
    present = planes.amax(dim=(2, 3), keepdim=True) > 0
    mean = planes.sum(dim=1, keepdim=True) / present.float().sum(dim=1, keepdim=True).clamp(min=1)
    return torch.where(present, planes, mean.round())
