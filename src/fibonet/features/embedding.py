"""A frozen network as an extractor: an image's vector is what its head would be given."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fibonet.data.grouping.similarity import Vectors
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.errors import FibonetError
from fibonet.features.extractor import Extractor
from fibonet.models.architecture import Architecture, as_input, batch_size_for, with_fast_layout
from fibonet.models.locator import LocatingNet
from fibonet.models.probing import checked_probe, head_of
from fibonet.models.widening import widened
from fibonet.storage import write_tensors

# Part of the cache key. Whatever changes a vector needs a new version.
VERSION = 1


@dataclass
class NetworkExtractor(Extractor):
    """`weights` is a state, or a file of `save`; without any, the architecture brings its own.

    Attributes:
        is_grey: The network has learnt single images, so it is shown each sequence by itself, and their
            vectors are joined. Otherwise it is a run's, which takes its sequences together.
    """

    name: str
    architecture: Architecture
    preprocessing: Preprocessing
    device: torch.device
    bf16: bool
    weights: Mapping[str, Tensor] | Path | None = None
    key: str = ""
    probe: list[float] | None = None
    is_grey: bool = False

    def __post_init__(self) -> None:
        self.batch_size = max(1, batch_size_for(self.preprocessing.size, self.device) // self._passes)
        if not self.key:
            digest = hashlib.sha256(repr(self.network).encode())
            for tensor in self.network.state_dict().values():
                digest.update(np.ascontiguousarray(tensor.cpu().numpy()).data)
            precision = "bf16" if self.bf16 else "f32"
            # A frozen backbone's run on three sequences has the weights of the backbone itself.
            apart = "-apart" if self._passes > 1 else ""
            self.key = f"{digest.hexdigest()[:24]}-{self.preprocessing.key}{apart}-{precision}-e{VERSION}"
            self.parameters = sum(parameter.numel() for parameter in self.network.parameters())

    @cached_property
    def network(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            # So that random weights are the same each time.
            torch.default_generator.manual_seed(0)
            network = self.architecture.assemble(2, self.preprocessing.size, blank=self.weights is not None)
        if not self.is_grey:
            network = widened(network, self.preprocessing.size, self.preprocessing.channels)
        if not isinstance(self.weights, Path):
            network.set_submodule(head_of(network, self.preprocessing.size), nn.Identity())
        if self.weights is not None:
            try:
                state = self.weights
                if isinstance(state, Path):
                    state = torch.load(state, map_location="cpu", weights_only=True)
                    # The file lacks the head, and so says which layer the classifier's features came from.
                    (head,) = {name.rpartition(".")[0] for name in network.state_dict().keys() - state.keys()}
                    network.set_submodule(head, nn.Identity())
                network.load_state_dict({name: state[name] for name in network.state_dict()})
            except Exception as error:  # A cut or foreign file can fail in any way.
                where = self.weights if isinstance(self.weights, Path) else self.name
                raise FibonetError(f"The weights in {where} are missing or damaged. Restore them.") from error
        self.probe = checked_probe(self.architecture, network, self.preprocessing.size, self.probe, self.name)
        if self._passes > 1 and isinstance(network, LocatingNet):
            network.locator.register_forward_hook(partial(_share_outline, self._passes))
        return with_fast_layout(network, self.device).eval().requires_grad_(False)

    def embed(self, images: Pixels) -> Vectors:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            vectors = self.network(self._as_input(images)).reshape(len(images), -1).float()
        if not vectors.isfinite().all():
            raise FibonetError(f"{self.name} gives features that are not finite. Use other weights.")
        return vectors.cpu().numpy()

    def release(self) -> None:
        vars(self).pop("network", None)

    def save(self, folder: Path) -> dict[str, Any]:
        file = folder / f"{self.key}.pt"
        folder.mkdir(parents=True, exist_ok=True)
        # The runs of a series share one copy.
        for twin in folder.parent.parent.glob(f"repeat-*/{folder.name}/{file.name}"):
            with suppress(OSError):
                file.hardlink_to(twin)
        if not file.exists():
            write_tensors(file, self.network.state_dict())
        return {
            "kind": "network",
            "name": self.name,
            "key": self.key,
            "network": self.architecture.to_plain(),
            "preprocessing": asdict(self.preprocessing),
            "bf16": self.bf16,
            "probe": self.probe,
            "is_grey": self.is_grey,
        }

    @classmethod
    def load(
        cls, plain: dict[str, Any], folder: Path, device: torch.device, has_bf16: bool
    ) -> NetworkExtractor:
        architecture, preprocessing = (
            Architecture.from_plain(plain["network"]),
            Preprocessing(**plain["preprocessing"]),
        )
        file = folder / Path(f"{plain['key']}.pt").name
        bf16 = plain["bf16"] and has_bf16
        probe, is_grey = plain.get("probe"), plain.get("is_grey", False)
        return cls(plain["name"], architecture, preprocessing, device, bf16, file, file.stem, probe, is_grey)

    @property
    def _passes(self) -> int:
        """How many images the network is shown for each scan."""
        return self.preprocessing.channels if self.is_grey else 1

    def _as_input(self, images: Pixels) -> Tensor:
        """The images of one scan follow each other."""
        inputs = as_input(torch.from_numpy(images).to(self.device))
        return inputs.flatten(0, 1)[:, None] if self.is_grey else inputs


def _share_outline(
    sequences: int, _: nn.Module, __: Any, output: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """The tumour is wherever any sequence shows it, as many a one shows in FLAIR alone."""
    maps, outlines = output
    return maps, outlines.unflatten(0, (-1, sequences)).amax(1).repeat_interleave(sequences, 0)
