"""`sync_batchnorm` for networks whose norm layers hold their activations, as many of timm's do."""

from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn


class ActivationKeepingSync(TorchSyncBatchNorm):
    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        """Lightning's would drop the activations too. In evaluation, a synchronised norm is a plain one."""
        return model
