"""The LightningModule, its recipe and its checkpoints."""
