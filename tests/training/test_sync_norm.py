import torch

from fibonet.config.fit import FitConfig
from fibonet.models import Backbone
from fibonet.runs.folder import RunFolder
from fibonet.training.trainer import build_trainer


def test_synchronised_norms_keep_their_activations():
    flags = ["--data.name=phantoms", "--trainer.accelerator=cpu", "--trainer.strategy=ddp"]
    settings = FitConfig([*flags, "--trainer.sync_batchnorm=true"]).instantiate().trainer
    sync = build_trainer(settings, RunFolder.fresh(), []).strategy._layer_sync
    network = Backbone("mobilenetv2_035", pretrained=False).assemble(3, 32)
    images = torch.rand(4, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    expected = network(images)

    for change in (sync.apply, sync.revert):
        network = change(network)
        assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
        torch.testing.assert_close(network(images), expected)
