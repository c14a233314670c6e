import pytest
import torch

from fibonet.errors import FibonetError
from fibonet.models.hardware import fastest_precision, pick_device


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16-mixed"), (False, "32-true")])
def test_bf16_only_where_it_is_native(monkeypatch, native, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation
    )
    assert fastest_precision(torch.device("cpu")) == precision
    assert fastest_precision(torch.device("cuda")) == precision


def test_the_gpu_is_picked_unless_the_cpu_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert pick_device().type == "cuda"
    assert pick_device("cpu").type == "cpu"


def test_a_named_gpu_is_the_one_that_is_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert pick_device("cuda:1") == torch.device("cuda", 1)
    for name, message in (("cuda:2", "has no accelerator"), ("gpus", "is unknown")):
        with pytest.raises(FibonetError, match=message):
            pick_device(name)
