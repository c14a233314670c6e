"""Grad-CAM of a few validation scans, drawn as training goes."""

import logging
from pathlib import Path

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from PIL import Image

from fibonet.data.datamodule import ScanDataModule
from fibonet.data.grouping.groups import varied
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.outlines import Outline, framed, placed
from fibonet.data.preprocessing import Box
from fibonet.data.tumour_masks import read_masks
from fibonet.errors import FibonetError
from fibonet.explain.figures import sequence_strips, strip
from fibonet.explain.heat import Explainer
from fibonet.explain.methods import DEFAULT_METHOD, METHODS, method_named
from fibonet.explain.overlays import enlarged, outlined, overlay
from fibonet.explain.pictures import ScanPicture
from fibonet.models.architecture import as_input
from fibonet.models.grids import NoGrid
from fibonet.models.locator import LocatingNet
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import save_heat
from fibonet.training.classifier import Classifier
from fibonet.training.loggers import wandb_loggers

__all__ = ["GradCAMCallback"]

log = logging.getLogger(__name__)

_MOST_SCANS = 32
_TILE = 128
_SNAPSHOTS = 5


class GradCAMCallback(Callback):
    """Grad-CAM of a fixed set of validation scans during training, for their true classes.

    For a network with a locator, it also draws the found and the true outlines.
    It explains a copy of the network and draws no random number, so training is the same without it.

    Args:
        scans: How many to follow. With 0, none.
        every: Epochs between pictures. By default a fifth of the run. The first and last are always drawn.
        method: gradcam, gradcam++, hirescam, layercam or xgradcam.
        layer: The module to read. By default the network's own choice.
        to_wandb: Also send the pictures, which show the scans, to the run's W&B logger.
        dirpath: The pictures go into `gradcam/` in this folder. By default the Trainer's `log_dir`.
    """

    def __init__(
        self,
        scans: int = 8,
        every: int | None = None,
        method: str = DEFAULT_METHOD,
        layer: str | None = None,
        to_wandb: bool = False,
        dirpath: str | Path | None = None,
    ) -> None:
        if not 0 <= scans <= _MOST_SCANS:
            raise FibonetError(f"gradcam.scans must be from 0 to {_MOST_SCANS}.")
        if every is not None and every < 1:
            raise FibonetError("gradcam.every must be at least 1.")
        self.scans = scans
        self.every = every
        self.method = method_named(method)
        self.layer = layer
        self.to_wandb = to_wandb
        self.dirpath = dirpath

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._possible = self.scans > 0 and trainer.is_global_zero and not trainer.fast_dev_run  # type: ignore[attr-defined]
        if not self.scans:
            return
        data = getattr(trainer, "datamodule", None)
        if not (isinstance(data, ScanDataModule) and isinstance(pl_module, Classifier)):
            raise FibonetError("GradCAMCallback needs a Classifier, and a ScanDataModule as `datamodule`.")
        self._run = RunFolder(Path(self.dirpath or trainer.log_dir or ".").expanduser())
        self._image_size = data.preprocessing.size
        # A layer that the user named is checked before any training.
        if self.layer:
            self._explainer(pl_module)
        if not data.split.rows("val"):
            self._possible = False
            return
        rows = _followed_rows(data, self.scans)
        self.images, self.targets = data.scans.images(rows), data.targets[rows].tolist()
        self._pictures = [ScanPicture.of_image(image, data.preprocessing.sequences) for image in self.images]
        self._backdrops = [enlarged(picture.backdrop, _TILE) for picture in self._pictures]
        names = english_names(data.record.classes)
        self.labels = [names[target] for target in self.targets]
        # Not `data.masks`, which may hold a finder's guesses.
        masks = {row: framed(*true, _TILE) for row, true in read_masks(data.cohort, rows) if true}
        self._true_masks = [masks.get(row) for row in rows]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = trainer.current_epoch + 1
        every = self.every or max(1, -(-(trainer.max_epochs or 0) // _SNAPSHOTS))
        if self._possible and (
            epoch == 1 or epoch % every == 0 or epoch == trainer.max_epochs or trainer.should_stop
        ):
            try:
                self._draw(trainer, pl_module, epoch)
            except NoGrid as error:
                log.info("%s", error)
                self._possible = False

    def _draw(self, trainer: Trainer, pl_module: LightningModule, epoch: int) -> None:
        with torch.random.fork_rng(devices=[]):
            explainer = self._explainer(pl_module)
            maps = explainer.explain(self.images, self.targets)
            outlines = self._outlines(explainer.network)
        overlays = [
            overlay(scan, placed(heat, Box(), scan.shape))
            for scan, heat in zip(self._backdrops, maps, strict=True)
        ]
        save_heat(
            self._run,
            epoch,
            self.labels,
            f"{METHODS[explainer.method]} at {explainer.layer}",
            sequence_strips(self._pictures, _TILE),
            strip(overlays, _TILE),
            outlines,
        )
        for logger in wandb_loggers(trainer) if self.to_wandb else ():
            logger.log_image("gradcam", overlays, trainer.global_step, caption=self.labels)

    def _outlines(self, network: torch.nn.Module) -> Image.Image | None:
        if not isinstance(network, LocatingNet):
            return None
        device, pictures = next(network.parameters()).device, []
        for image, backdrop, true in zip(self.images, self._backdrops, self._true_masks, strict=True):
            with torch.no_grad():
                _, logits = network.locate(as_input(torch.from_numpy(image[None]).to(device)))
            found = Outline(logits[0].sigmoid().cpu().numpy()).mask_on((_TILE, _TILE))
            pictures.append(outlined(backdrop, true, found))
        return strip(pictures, _TILE)

    def _explainer(self, module: LightningModule) -> Explainer:
        assert isinstance(module, Classifier)
        layer = self.layer or module.assembled.heat_layer
        return Explainer(module.network, self._image_size, self.method, layer)


def _followed_rows(data: ScanDataModule, count: int) -> list[int]:
    """As many classes as fit, and then as many groups."""
    rows = data.split.rows("val")
    rows = [rows[index] for index in varied([data.split.groups[row] for row in rows], len(rows))]
    return sorted(
        (rows[index] for index in varied(data.targets[rows].tolist(), count)), key=data.targets.item
    )
