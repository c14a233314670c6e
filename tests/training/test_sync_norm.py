import torch
from lightning.pytorch import Trainer

from fibonet.models import Backbone
from fibonet.training.callbacks import SyncedActivations


def test_synchronised_norms_keep_their_activations():
    trainer = Trainer(accelerator="cpu", strategy="ddp", sync_batchnorm=True, logger=False)
    SyncedActivations().setup(trainer, None, "fit")
    sync = trainer.strategy._layer_sync
    network = Backbone("mobilenetv2_035", pretrained=False).assemble(3, 32)
    images = torch.rand(4, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    expected = network(images)

    for change in (sync.apply, sync.revert):
        network = change(network)
        assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
        torch.testing.assert_close(network(images), expected)
