"""The baseline of the speed benchmark: what a careful user writes without fibonet, which it does not import.

Plain torch layers, `ImageFolder` with `Resize` and `ToTensor`, float32, batch 8, Adam, Lightning's defaults.

python scripts/textbook.py DATA RUN/split.csv result.json --epochs 25
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms


def unit(inputs: int, outputs: int, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, groups=groups)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(outputs))


def avg_2max(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 2, 1, count_include_pad=False) - 2 * F.max_pool2d(maps, 3, 2, 1)


class PaperNetwork(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = [(3, 21), (21, 34), (34, 55), (55 + 34, 89), (89 + 24, 144)]
        self.skip = unit(55, 24)
        self.pooled = nn.ModuleList(nn.Sequential(unit(*pair), nn.MaxPool2d(2)) for pair in widths)
        self.last = nn.Sequential(unit(144, 233), unit(233, 233, 233), unit(233, 377), unit(377, 377, 377))
        self.head = nn.Linear(377, classes)

    def forward(self, images: Tensor) -> Tensor:
        second = self.pooled[1](self.pooled[0](images))
        third = self.pooled[2](second)
        fourth = self.pooled[3](torch.cat([third, avg_2max(second)], 1))
        fifth = self.pooled[4](torch.cat([fourth, avg_2max(self.skip(third))], 1))
        return self.head(self.last(fifth).mean((2, 3)))


def resnet18(classes: int) -> nn.Module:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)


class Module(lightning.LightningModule):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.epochs: list[dict[str, float]] = []

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = F.cross_entropy(self.network(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def on_train_epoch_start(self) -> None:
        self.began = time.time()

    def on_train_epoch_end(self) -> None:
        accuracy = float(self.trainer.callback_metrics["accuracy"])
        self.epochs.append({"began": self.began, "ended": time.time(), "accuracy": accuracy})

    def configure_optimizers(self) -> tuple[list, list]:
        optimizer = torch.optim.Adam(self.parameters(), 1e-4)
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda e: 0.9 ** max(0, e - 12))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="class folders")
    parser.add_argument("split", type=Path, help="a run's split.csv")
    parser.add_argument("result", type=Path, help="where each epoch's times and validation accuracy go")
    parser.add_argument("--network", choices=["paper", "resnet18"], default="paper")
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--accelerator", default="cpu")
    options = parser.parse_args()

    lightning.seed_everything(0)
    steps = [transforms.Resize((224, 224)), transforms.ToTensor()]
    if options.network == "resnet18":
        steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    images = datasets.ImageFolder(options.root, transforms.Compose(steps))
    with options.split.open(encoding="utf-8") as file:
        parts = {options.root / row["path"]: row["split"] for row in csv.DictReader(file)}

    def loader(part: str) -> DataLoader:
        rows = [row for row, (path, _) in enumerate(images.samples) if parts.get(Path(path)) == part]
        return DataLoader(Subset(images, rows), 8, shuffle=part == "train", num_workers=options.workers)

    module = Module((PaperNetwork if options.network == "paper" else resnet18)(len(images.classes)))
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(
            max_epochs=options.epochs, accelerator=options.accelerator, devices=1, default_root_dir=folder
        )
        trainer.fit(module, loader("train"), loader("val"))
    options.result.write_text(json.dumps(module.epochs))


if __name__ == "__main__":
    main()
