"""The baseline of the speed benchmark: what a careful user writes without fibonet, which it does not import.

Plain torch layers, `ImageFolder` with `Resize` and `ToTensor`, float32, batch 8, Adam, Lightning's defaults.

python scripts/baselines/textbook_fit.py DATA RUN/split.csv --epochs 25
"""

import argparse
import csv
import tempfile
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F
from plain_network import PlainNetwork
from torch import Tensor, nn
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms


def resnet18(classes: int) -> nn.Module:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)


class Module(lightning.LightningModule):
    def __init__(self, network: nn.Module, until: float) -> None:
        super().__init__()
        self.network = network
        self.until = until

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = F.cross_entropy(self.network(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("accuracy", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def on_train_start(self) -> None:
        print(f"Training on {self.device}")

    def on_train_epoch_end(self) -> None:
        accuracy = float(self.trainer.callback_metrics["accuracy"])
        print(f"\nEpoch {self.current_epoch + 1}/{self.trainer.max_epochs}: val/accuracy {accuracy:.4f}")
        self.trainer.should_stop = accuracy >= self.until

    def configure_optimizers(self) -> tuple[list, list]:
        optimizer = torch.optim.Adam(self.parameters(), 1e-4)
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda e: 0.9 ** max(0, e - 12))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="class folders")
    parser.add_argument("split", type=Path, help="a run's split.csv")
    parser.add_argument("--network", choices=["paper", "resnet18"], default="paper")
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--until", type=float, default=2, help="stop at this validation accuracy")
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

    module = Module(
        (PlainNetwork if options.network == "paper" else resnet18)(len(images.classes)), options.until
    )
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(max_epochs=options.epochs, devices=1, default_root_dir=folder)
        trainer.fit(module, loader("train"), loader("val"))


if __name__ == "__main__":
    main()
