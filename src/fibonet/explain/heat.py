"""Heat maps by the grad-cam package. No other module imports it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fibonet.data.preprocessing import Pixels
from fibonet.explain.layers import as_grid, choose_layer
from fibonet.explain.methods import DEFAULT_METHOD, METHODS, method_named
from fibonet.models.architecture import as_input, batch_size_for

Heat = NDArray[np.float32]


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
            self.layer = choose_layer(self.network, image_size, layer)
        self._device = next(self.network.parameters()).device
        self.batch_size = batch_size_for(image_size, self._device)
        tap = nn.Identity()

        def start_graph(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            # Only what follows the layer needs a gradient. The clone is for in-place layers to overwrite.
            return tap(output.detach().requires_grad_()).clone()

        self.network.get_submodule(self.layer).register_forward_hook(start_graph)
        self._cam = getattr(pytorch_grad_cam, METHODS[self.method])(self.network, [tap], as_grid)

    def explain(self, images: Pixels, classes: Sequence[int]) -> Heat:
        """A map from 0 to 1 over each image, for its class."""
        maps = []
        for start in range(0, len(images), self.batch_size):
            rows = slice(start, start + self.batch_size)
            targets = [itemgetter(int(number)) for number in classes[rows]]
            with _with_gradients():
                maps.append(self._cam(as_input(torch.from_numpy(images[rows]).to(self._device)), targets))
        return np.concatenate(maps)


def _copy_of(network: nn.Module) -> nn.Module:
    """Pruning and weight norm leave computed weights on a layer, which `deepcopy` refuses."""
    held = (value for layer in network.modules() for value in vars(layer).values())
    return copy.deepcopy(network, {id(own): own.detach().clone() for own in held if isinstance(own, Tensor)})


@contextmanager
def _with_gradients() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield
