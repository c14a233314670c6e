"""The shipped finder: a locator on frozen DINOv2-small. `scripts/train_finder.py` makes its weights.

They were learnt from the tumour masks of Cheng et al. 2015 (figshare 1512427, CC BY 4.0).
"""

from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file

from fibonet.errors import FibonetError
from fibonet.models.architecture import Architecture
from fibonet.models.backbone import Backbone
from fibonet.models.locator import LocatingNet, Locator

SHIPPED = "shipped"
BACKBONE = Backbone("vit_small_patch14_reg4_dinov2.lvd142m", frozen=True)
SIZE = 224
# The entry of the weights' file that has a sketch of each scan that it learnt from.
SKETCHES = "sketches"
_FILE = Path(__file__).with_name("finder.safetensors")
_TOKENS = "encoder.body.norm"
_TOKEN_WIDTH, _WIDTH, _SPLIT = 384, 64, 4


@dataclass
class Finder(Architecture):
    """DINOv2-small with the shipped locator. It has learnt scans that are cropped to the head."""

    @property
    def default_size(self) -> int:
        return SIZE

    def build(self, num_classes: int) -> LocatingNet:
        return self.assemble(num_classes, SIZE)

    def assemble(self, num_classes: int, image_size: int, blank: bool = False) -> LocatingNet:
        try:
            body = BACKBONE.assemble(num_classes, image_size, blank)
        except FibonetError as error:
            raise FibonetError(
                f"The finder needs the weights of {BACKBONE.name}, which could not be fetched. Check the "
                "connection, or do without it: --finder null."
            ) from error
        network = LocatingNet(body, [_TOKENS], _WIDTH, image_size, dropout=0.0)
        if not blank:
            weights = load_file(_FILE)
            del weights[SKETCHES]
            network.locator.load_state_dict(weights)
        return network


def new_locator() -> Locator:
    return Locator([_TOKEN_WIDTH], _WIDTH, _SPLIT)


def learnt_sketches() -> list[str]:
    return [row.tobytes().hex() for row in load_file(_FILE)[SKETCHES].numpy()]
