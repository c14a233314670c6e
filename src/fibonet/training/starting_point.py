"""`fit --init`: a finished run's weights as the start of training on other scans or classes."""

from pathlib import Path

from torch import Tensor, nn

from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.inference.checkpoint import Checkpoint
from fibonet.inference.loading import load_network
from fibonet.models import Architecture
from fibonet.models.locator import Located, LocatingNet
from fibonet.models.probing import head_of
from fibonet.models.widening import spread

_BODY = "body."


def read_starting_point(run: str) -> Checkpoint:
    try:
        return load_network(Path(run), "cpu").checkpoint
    except FibonetError as error:
        raise FibonetError(f"--init: {error}") from error


def take_weights(
    network: nn.Module, architecture: Architecture, record: DataRecord, start: Checkpoint
) -> None:
    """All but the head, which is kept only for the same classes. Either side may lack the locator."""
    located, was_located = isinstance(network, LocatingNet), isinstance(start.architecture, Located)
    weights: dict[str, Tensor] = start.weights
    if located and not was_located:
        weights = {_BODY + name: tensor for name, tensor in weights.items()}
    elif was_located and not located:
        weights = {name.removeprefix(_BODY): t for name, t in weights.items() if name.startswith(_BODY)}

    fresh: tuple[str, ...] = ("locator.",) if located and not was_located else ()
    if record.classes != start.data.classes or located != was_located:
        fresh += (f"{head_of(network, record.preprocessing.size)}.",)
    needed = {name: tensor for name, tensor in network.state_dict().items() if not name.startswith(fresh)}
    if record.preprocessing.channels != start.data.preprocessing.channels:
        weights = {name: _for_channels(name, tensor, needed.get(name)) for name, tensor in weights.items()}
    fits = all(name in weights and weights[name].shape == tensor.shape for name, tensor in needed.items())
    if not fits or type(architecture) is not type(start.architecture.without_locator):
        raise FibonetError(
            f"The weights in {start.file} do not fit this network. Leave out model.network and "
            "data.image_size, which --init brings."
        )
    network.load_state_dict({name: weights[name] for name in needed}, strict=False)


def _for_channels(name: str, stored: Tensor, ours: Tensor | None) -> Tensor:
    """Only the first convolution and a backbone's normalisation depend on the number of sequences."""
    if ours is None or stored.ndim != 4 or stored.shape == ours.shape:
        return stored
    return spread(stored, ours.shape[1]) if name.endswith("weight") else ours
