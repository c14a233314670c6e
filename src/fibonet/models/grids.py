"""Which of a network's layers give a grid of features, whatever way they lay out their axes."""

import math
import re
from typing import Any

from torch import Tensor

from fibonet.errors import FibonetError

# So many images go through a network to find its grids. Windows and heads multiply that axis.
PROBES = 2
# Inside attention, heads and windows look like the axes of a grid.
_INSIDE_ATTENTION = re.compile(r"(^|\.)(\w*attn|\w*attention)\.")
# The class token, a distillation token and registers.
_MOST_EXTRA_TOKENS = 8


class NoGrid(FibonetError):
    """A network that neither Grad-CAM nor the locator applies to."""


def as_grid(output: Tensor, shape: tuple[int, ...] | None = None) -> Tensor:
    """Maps with their channels first or last, or a transformer's tokens, as (N, C, H, W).

    Under torch.fx, which has no shapes to branch on, `shape` stands in for the output's.
    """
    shape = shape or output.shape
    if len(shape) == 3:
        side = math.isqrt(shape[1])
        return output[:, -(side**2) :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return output if shape[2] == shape[3] else output.permute(0, 3, 1, 2)


def is_grid(layer: str, output: Any) -> bool:
    """Whether the output of `layer` for `PROBES` images has 2 × 2 cells or more."""
    if not (isinstance(output, Tensor) and output.ndim in (3, 4) and len(output) == PROBES):
        return False
    if output.ndim == 3 and output.shape[1] - math.isqrt(output.shape[1]) ** 2 > _MOST_EXTRA_TOKENS:
        return False
    _, _, height, width = as_grid(output).shape
    return height == width > 1 and not _INSIDE_ATTENTION.search(layer)
