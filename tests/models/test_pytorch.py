"""The models are good citizens of PyTorch: devices, precisions, exporting and saved weights."""

import io

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from torch import nn

import narith
from narith import LSTM, NMU, NTM
from narith.errors import NarithError

NAMES = ["NAC", "NACStar", "NALU", "iNALU", "NAU", "NMU", "NMRU", "NPU", "RealNPU"]
UNITS = [getattr(narith, name) for name in NAMES]


class Step(nn.Module):
    def __init__(self, controller):
        super().__init__()
        self.ntm = NTM(3, 2, controller, hidden=4, rows=5, width=2, heads=2)

    def forward(self, x, *state):
        y, state = self.ntm.step(x, state)
        return torch.cat([part.flatten(1) for part in (y, *state)], 1)


def example(kind):
    torch.manual_seed(0)
    if kind in ("ff", "lstm"):
        model = Step(kind).eval()
        return model, (torch.rand(4, 3), *(torch.rand_like(s) for s in model.ntm.start(4)))
    model = kind(3, 2).eval()
    for weight in model.parameters():
        weight.data *= 2.5  # so that some are beyond their bounds
    return model, (torch.randn(4, 3),)


@pytest.mark.parametrize("kind", UNITS)
def test_device_dtype_and_reset(kind):
    unit = kind(3, 2, device="meta", dtype=torch.float64)
    assert {(w.device.type, w.dtype) for w in unit.parameters()} == {("meta", torch.float64)}
    unit.to_empty(device="cpu")
    torch.manual_seed(0)
    unit.reset_parameters()
    torch.manual_seed(0)
    torch.testing.assert_close(unit.state_dict(), kind(3, 2).double().state_dict())


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", [*UNITS, "ff", "lstm"])
def test_it_exports_and_compiles_as_one_graph(kind):
    model, inputs = example(kind)
    exported = torch.export.export(model, inputs)
    proto = torch.onnx.export(model, inputs, dynamo=True, verbose=False).model_proto
    onnx = onnxruntime.InferenceSession(proto.SerializeToString())
    feed = {each.name: x.numpy() for each, x in zip(onnx.get_inputs(), inputs, strict=True)}
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")(*inputs)
    for found in exported.module()(*inputs).detach(), onnx.run(None, feed)[0], compiled.detach():
        np.testing.assert_allclose(found, model(*inputs).detach(), rtol=1e-4, atol=1e-5)


def test_strict_export_too():
    unit, inputs = example(NMU)
    exported = torch.export.export(unit, inputs, strict=True)
    torch.testing.assert_close(exported.module()(*inputs), unit(*inputs))


def test_a_compiled_unit_still_keeps_its_bounds():
    unit, x = NMU(1, 1), torch.tensor([2.0])
    compiled = torch.compile(unit, fullgraph=True, backend="aot_eager")
    optimiser = torch.optim.SGD(unit.parameters(), lr=0.1)
    for sign in [-1] * 50 + [1]:
        optimiser.zero_grad()
        (sign * compiled(x)).backward()
        optimiser.step()
    assert unit.W.item() == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (NTM, {"gain": (1, 3)}),
        (NTM, {"scale": {"beta": 10}}),
        (NTM, {"sharpen": False}),
        (NTM, {"addressing": "content"}),
        (NTM, {"memory": "random"}),
        (LSTM, {"gain": (1, 3)}),
    ],
)
def test_loading_weights_says_which_setting_differs(kind, setting):
    model, x = nn.Sequential(kind(2, 2, hidden=3, **setting)), torch.rand(1, 3, 2)
    torch.save(
        safetensors.torch.load(safetensors.torch.save(model.state_dict())), file := io.BytesIO()
    )
    saved = torch.load(io.BytesIO(file.getvalue()))
    with pytest.raises(NarithError, match=f"saved with {next(iter(setting))}="):
        nn.Sequential(kind(2, 2, hidden=3)).load_state_dict(saved)
    same = nn.Sequential(kind(2, 2, hidden=3, **setting))
    same.load_state_dict(saved)
    assert torch.equal(same(x), model(x))


def test_other_rows_and_weights_without_settings_load_with_a_warning():
    model = NTM(2, 2)
    with pytest.warns(UserWarning, match="rows=128, where this model has 256"):
        NTM(2, 2, rows=256).load_state_dict(model.state_dict())
    with pytest.warns(UserWarning, match="without their settings"):
        NTM(2, 2).load_state_dict(dict(model.named_parameters()))
