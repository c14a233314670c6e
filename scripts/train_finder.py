"""Train the shipped finder: a locator on frozen DINOv2-small, from the masks of Cheng et al.'s set alone.

python scripts/train_finder.py DATA/cheng --compare DATA/br35h/no    # the recipes, on folds of patients
python scripts/train_finder.py DATA/cheng --output src/fibonet/models/finder.safetensors
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from sklearn.model_selection import GroupKFold
from torch import Tensor
from tqdm import tqdm

from fibonet.cli.main import keep_freed_memory
from fibonet.data.augmentation import DEFAULT_AUGMENTATIONS, Augmentation
from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import plain_sketches
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.data.tumour_masks import FramedMasks
from fibonet.evaluation.wording import as_markdown
from fibonet.explain.blanking import blanked, with_margin
from fibonet.models import finder
from fibonet.models.architecture import as_input
from fibonet.models.grids import as_grid
from fibonet.models.hardware import has_native_bf16
from fibonet.models.locator import Locator
from fibonet.training.losses import outline_loss
from fibonet.training.optimizers import warmup_linear_factor

PREPROCESSING = Preprocessing(finder.SIZE, crop=True)
RECIPES = {
    "As they are": ("plain", "moved"),
    "With other contrasts": ("plain", "moved", "contrast"),
    "With tumours removed": ("plain", "moved", "healed"),
    "With both": ("plain", "moved", "contrast", "healed"),
}
SHIPPED = "With both"
STEPS, BATCH, LR, FOLDS = 900, 32, 3e-3, 3
# A quarter of the input's side, which the outline has too.
LOSS_SIZE = 56
CREDIT = "Learnt from the tumour masks of Cheng et al. 2015, figshare 1512427, CC BY 4.0."


def bright_fluid(image: Pixels, mask: Pixels, random: np.random.Generator) -> tuple[Pixels, Pixels]:
    """A random curve that makes dark fluid bright, as in T2. The set itself has only contrast-enhanced T1."""
    contours, _ = cv2.findContours((image > 30).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    head = cv2.fillConvexPoly(np.zeros_like(image), cv2.convexHull(np.concatenate(contours)), 1)
    head = cv2.GaussianBlur(cv2.erode(head, np.ones((21, 21)), borderValue=0).astype(np.float32), (0, 0), 3)
    tissue = np.median(image[head > 0.5])
    levels = 0, 0.35 * tissue, tissue, min(254, 1.6 * tissue), 255
    curve = random.uniform((60, 170, 60, 110, 140), (200, 255, 110, 220, 255))
    return (head * np.interp(image, levels, curve) + (1 - head) * image).astype(np.uint8), mask


def healed(image: Pixels, mask: Pixels, _: np.random.Generator) -> tuple[Pixels, Pixels]:
    """The tumour replaced by the other side's anatomy or, where it crosses the midline, filled in."""
    hole = with_margin(with_margin(mask > 0))
    if (hole & (mask[:, ::-1] > 0)).any():
        return blanked(image, hole), np.zeros_like(mask)
    share = cv2.GaussianBlur(hole.astype(np.float32), (0, 0), 2)
    return (share * image[:, ::-1] + (1 - share) * image).astype(np.uint8), np.zeros_like(mask)


VIEWS: dict[str, Callable[..., tuple[Pixels, Pixels]]] = {"contrast": bright_fluid, "healed": healed}


def token_grids(images: Pixels) -> Tensor:
    """The backbone is frozen, so each image goes through it once."""
    body = finder.BACKBONE.encoder(finder.SIZE).eval()
    grids = []
    with torch.no_grad(), torch.autocast("cpu", enabled=has_native_bf16(torch.device("cpu"))):
        for batch in tqdm(list(batched(images, 8, strict=False)), "Tokens", disable=None):
            pixels = (as_input(torch.from_numpy(np.stack(batch))) - body.mean) / body.std
            grids.append(as_grid(body.body.forward_features(pixels)).bfloat16())
    return torch.cat(grids)


def view_of(name: str, images: Pixels, masks: Pixels) -> tuple[Tensor, Tensor]:
    seed = RECIPES["With both"].index(name)
    if change := VIEWS.get(name):
        random = np.random.default_rng(seed)
        pairs = [change(image, mask, random) for image, mask in zip(images, masks, strict=True)]
        images, masks = map(np.stack, zip(*pairs, strict=True))
    if name != "plain":
        images, masks = Augmentation(DEFAULT_AUGMENTATIONS, finder.SIZE).with_masks(images, masks, seed)
    small = [cv2.resize(mask, (LOSS_SIZE, LOSS_SIZE), interpolation=cv2.INTER_AREA) for mask in masks]
    return token_grids(images), torch.from_numpy(np.stack(small)) / 255


def outlines(locator: Locator, grids: Tensor) -> Tensor:
    return F.interpolate(locator([grids.float()])[1], (LOSS_SIZE, LOSS_SIZE), mode="bilinear")[:, 0]


def trained(views: Sequence[tuple[Tensor, Tensor]], rows: np.ndarray) -> Locator:
    torch.manual_seed(0)
    random, locator = np.random.default_rng(0), finder.new_locator().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(locator.parameters(), LR, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: warmup_linear_factor(n, STEPS, 0.1))
    for _ in range(STEPS):
        drawn = [(view, random.choice(rows, BATCH // len(views))) for view in views]
        grids, masks = (torch.cat([view[part][chosen] for view, chosen in drawn]) for part in (0, 1))
        optimizer.zero_grad()
        outline_loss(outlines(locator, F.dropout2d(grids, 0.1)), masks, torch.ones(len(masks))).backward()
        optimizer.step()
        schedule.step()
    return locator.eval()


@torch.no_grad()
def scores(locator: Locator, grids: Tensor, masks: Tensor, healthy: Tensor) -> dict[str, float]:
    logits, true = outlines(locator, grids).flatten(1), masks.flatten(1) > 0.5
    found = logits > 0
    return {
        "peak_in_tumour": float(true.gather(1, logits.argmax(1, keepdim=True)).float().mean()),
        "Dice": float((2 * (found & true).sum(1) / (found.sum(1) + true.sum(1)).clamp(min=1)).mean()),
        "Tumours missed": float(1 - found.any(1).float().mean()),
        "Healthy scans marked": float((outlines(locator, healthy) > 0).flatten(1).any(1).float().mean()),
    }


def compare(views: dict[str, tuple[Tensor, Tensor]], patients: list[str], healthy_folder: Path) -> None:
    files = sorted(healthy_folder.iterdir())[::5]
    healthy = token_grids(np.stack([PREPROCESSING.image(file.read_bytes()) for file in files]))
    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=0).split(patients, groups=patients))
    grids, masks = views["plain"]
    rows = []
    for recipe, names in RECIPES.items():
        chosen = [views[name] for name in names]
        by_fold = [scores(trained(chosen, train), grids[val], masks[val], healthy) for train, val in folds]
        rows.append({"recipe": recipe} | {n: statistics.fmean(s[n] for s in by_fold) for n in by_fold[0]})
    print(as_markdown(rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--compare", type=Path, help="a folder of healthy scans, which are only scored")
    parser.add_argument("--output", type=Path, help="the weights of the shipped recipe, from all patients")
    parser.add_argument("--every", type=int, default=1, help="take one in so many scans, to compare sooner")
    options = parser.parse_args()
    keep_freed_memory()

    cohort = Cohort(Source(options.root).load(), PREPROCESSING)
    rows = list(range(0, len(cohort.keys), options.every))
    images, (masks, _) = cohort.scans.images(rows), FramedMasks.of(cohort, rows).batch(rows)
    needed = RECIPES["With both" if options.compare else SHIPPED]
    views = {name: view_of(name, images, masks) for name in needed}
    if options.output:
        locator = trained([views[name] for name in RECIPES[SHIPPED]], np.arange(len(rows)))
        tensors = {name: tensor.contiguous() for name, tensor in locator.state_dict().items()}
        packed = [list(bytes.fromhex(sketch)) for sketch in sorted(plain_sketches(cohort.thumbnails[rows]))]
        tensors[finder.SKETCHES] = torch.tensor(packed, dtype=torch.uint8)
        save_file(tensors, options.output, {"format_version": "1", "credit": CREDIT})
    if options.compare:
        compare(views, [cohort.manifest.scans[row].patient for row in rows], options.compare)


if __name__ == "__main__":
    main()
