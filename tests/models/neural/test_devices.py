import json

import pytest
import torch

import cat_sim
from cat_sim.errors import collect_notes
from cat_sim.models.neural.options import choose_device
from tests.examples import known_bank_scenario


def pretend_a_gpu(monkeypatch, works):
    ones = torch.ones

    def on_the_gpu(*shape, device):
        if not works:
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with...")
        return ones(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla K80")
    monkeypatch.setattr(torch, "ones", on_the_gpu)


def test_a_gpu_that_is_too_old_is_passed_over_with_a_note_and_refused_by_name(monkeypatch):
    pretend_a_gpu(monkeypatch, works=False)
    with collect_notes() as notes:
        assert choose_device("auto") == "cpu"
    assert "on the CPU" in notes[0] and "no kernel image" in notes[0]
    with pytest.raises(ValueError, match="no kernel image"):
        cat_sim.models.ICDM(device="cuda")


class OnTheDevice:
    def __init__(self, device):
        self.device = device

    def scores(self, view, draws):
        choose_device(self.device)
        return view.information()


@pytest.mark.parametrize("wanted, recorded", [("auto", "cuda (Tesla K80)"), ("cpu", "cpu")])
def test_the_manifest_records_the_device(monkeypatch, wanted, recorded):
    pretend_a_gpu(monkeypatch, works=True)
    result = cat_sim.run(known_bank_scenario(strategies={"own": {"then": OnTheDevice(wanted)}}))
    assert json.loads((result.folder / "manifest.json").read_bytes())["device"] == recorded
