"""A network's heat maps, and the layer to read them from. No other module imports the grad-cam package."""

import copy
import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn

from fibonet.data.preprocessing import Pixels
from fibonet.errors import FibonetError, some
from fibonet.explain.methods import DEFAULT_METHOD, METHODS, method_named
from fibonet.models.architecture import as_input, batch_size_for
from fibonet.models.grids import PROBES, NoGrid, as_grid, is_grid

HeatMap = NDArray[np.float32]

# The blur's deviation. Half a cell rounds off the diamonds that enlarging a coarse grid leaves.
_BLUR_OF_CELL = 0.5
# A fine grid's speckle spans several cells, so the blur is never less than this share of a side.
_BLUR_OF_SIDE = 0.025


class Explainer:
    """Works on its own frozen float32 copy, as grad-cam fails in bf16 and leaves a model in eval mode."""

    def __init__(
        self, network: nn.Module, image_size: int, method: str = DEFAULT_METHOD, layer: str | None = None
    ) -> None:
        # Here, because it loads pyplot, scikit-learn and torchvision.
        import pytorch_grad_cam

        self.method = method_named(method)
        with _with_gradients():
            self.network = _copy_of(network).float().eval().requires_grad_(False)
            self.layer = _choose_layer(self.network, image_size, layer)
        self._device = next(self.network.parameters()).device
        self.batch_size = batch_size_for(image_size, self._device)
        tap = nn.Identity()

        def start_graph(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            self._cells_a_side = as_grid(output).shape[-1]
            # Only what follows the layer needs a gradient. The clone is for in-place layers to overwrite.
            return tap(output.detach().requires_grad_()).clone()

        # Before a locator's hook, which must take the output that has the graph.
        self.network.get_submodule(self.layer).register_forward_hook(start_graph, prepend=True)
        self._cam = getattr(pytorch_grad_cam, METHODS[self.method])(self.network, [tap], as_grid)

    def explain(self, images: Pixels, classes: Sequence[int]) -> HeatMap:
        """A smooth map from 0 to 1 over each image, for its class."""
        maps = []
        for start in range(0, len(images), self.batch_size):
            rows = slice(start, start + self.batch_size)
            targets = [itemgetter(int(number)) for number in classes[rows]]
            with _with_gradients():
                maps.append(self._cam(as_input(torch.from_numpy(images[rows]).to(self._device)), targets))
        return _smoothed(np.concatenate(maps), self._cells_a_side)


def _smoothed(maps: HeatMap, cells_a_side: int) -> HeatMap:
    deviation = maps.shape[-1] * max(_BLUR_OF_CELL / cells_a_side, _BLUR_OF_SIDE)
    # Diverged weights give NaN, which is drawn as no heat.
    blurred = ndimage.gaussian_filter(np.nan_to_num(maps), deviation, axes=(1, 2))
    blurred -= blurred.min(axis=(1, 2), keepdims=True)
    peaks = blurred.max(axis=(1, 2), keepdims=True)
    return blurred / np.where(peaks > 0, peaks, 1)


def _choose_layer(network: nn.Module, image_size: int, wanted: str | None) -> str:
    """`wanted`, once it is known to give a map; without one, the last layer that does."""
    usable = _usable_layers(network, image_size)
    if not usable:
        raise NoGrid("No layer of this network has a grid of features, so it has no heat map.")
    if wanted is None:
        return usable[-1]
    # Under a locator, layers keep their names. A backbone's go by those of timm or torchvision too.
    names = [f"{outer}{inner}{wanted}" for outer in ("", "body.") for inner in ("", "encoder.body.")]
    if found := [name for name in names if name in usable]:
        return found[0]
    close = difflib.get_close_matches(wanted, usable, 3)
    outer = [name for name in usable if not any(name.startswith(f"{other}.") for other in usable)]
    raise FibonetError(
        f"The layer {wanted!r} does not exist, or gives no heat map at {image_size} px. "
        f"Choose one such as {some(dict.fromkeys([*close, *reversed(outer)]), 10)}."
    )


def _usable_layers(network: nn.Module, image_size: int) -> list[str]:
    """In order of running, the layers whose output is a grid of 2 × 2 or more that the logits depend on.

    After a transformer's last attention only the class token counts, so those layers have no gradient.
    """
    calls: Counter[str] = Counter()
    reached = set()

    def on_gradient(name: str, gradient: Tensor | None) -> None:
        if gradient is not None and as_grid(gradient).any():
            reached.add(name)

    def on_output(name: str, _: nn.Module, __: Any, output: Any) -> None:
        calls[name] += 1
        if is_grid(name, output) and output.requires_grad:
            output.register_hook(partial(on_gradient, name))

    hooks = [layer.register_forward_hook(partial(on_output, name)) for name, layer in network.named_modules()]
    try:
        noise = torch.rand(PROBES, 1, image_size, image_size, generator=torch.Generator().manual_seed(0))
        network(noise.to(next(network.parameters()).device).requires_grad_())[:, 0].sum().backward()
    finally:
        for hook in hooks:
            hook.remove()
    return [name for name, count in calls.items() if count == 1 and name in reached]


def _copy_of(network: nn.Module) -> nn.Module:
    """Pruning and weight norm leave computed weights on a layer, which `deepcopy` refuses."""
    held = (value for layer in network.modules() for value in vars(layer).values())
    clones = {id(value): value.detach().clone() for value in held if isinstance(value, Tensor)}
    return copy.deepcopy(network, clones)


@contextmanager
def _with_gradients() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield
