"""Checks of the GPU code path that need no GPU."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.single_process_engine import SingleProcessEngine
from kithface.adaptation.training.step import Batch, TrainingState
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.graph.backbones import build_random_backbone
from kithface.encoders.graph.standardization import standardize_graph
from kithface.encoders.inference import Embedder
from kithface.encoders.pytorch.network import OnnxModule
from kithface.evaluation.preprocessing import l2_normalize_checked
from tests.support.synthetic_data import create_tiny_encoder

MINIMAL_HOST_SCRIPT = """
import sys
missing = "PIL av cv2 deepspeed numkong onnxruntime openvino pyarrow pydantic ray safetensors"
sys.modules.update(dict.fromkeys(missing.split()))
from benchmarks.speed.gpu import compare_training_steps
for method in ("fawf", "base", "joint"):
    row = next(compare_training_steps(method, "cpu", "tiny", 30, 10, batch_size=4, step_count=2))
    print(row.baseline > 0 < row.ours)
"""
FACES = np.stack([draw_face(person, 0) for person in range(8)])
HEAD = l2_normalize_checked(np.random.default_rng(0).standard_normal((12, 64)))


def run_steps(settings):
    state = TrainingState(create_tiny_encoder(), HEAD, 6, settings, ProcessGroup(), "cpu")
    engine, classes = SingleProcessEngine(state), np.arange(2, 10)
    batch = Batch(
        0, FACES, classes, classes < 6, Embedder(create_tiny_encoder()).embed(list(FACES))
    )
    return torch.stack([state.step(engine, batch, 0.5) for _ in range(3)])


def test_the_gpu_benchmark_needs_only_pytorch_numpy_and_onnx():
    command = [sys.executable, "-c", MINIMAL_HOST_SCRIPT]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[3]) == b"True\n" * 3


@pytest.mark.parametrize("backbone", ["iresnet18", "mobilefacenet"])
def test_a_network_compiles_as_one_graph(backbone):
    network = OnnxModule(standardize_graph(build_random_backbone(backbone, 0))).eval()
    faces = torch.from_numpy(FACES[:2])
    compiled = torch.compile(network, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(faces), network(faces))


@pytest.mark.slow
def test_a_compiled_step_gives_the_same_losses():
    eager, compiled = (
        run_steps(replace(TrainingSettings(), compile=flag)) for flag in (False, True)
    )
    assert eager[0] != eager[-1]
    torch.testing.assert_close(compiled, eager, rtol=1e-3, atol=0)


@pytest.mark.parametrize("negatives", [1, 0.5])
def test_a_step_stays_on_its_device_without_synchronization(negatives):
    """Meta tensors have no data to read back and, like GPU tensors, reject CPU operands."""
    state = TrainingState(
        create_tiny_encoder(),
        HEAD,
        6,
        TrainingSettings(negatives=negatives),
        ProcessGroup(),
        "meta",
    )
    state.optimizer = torch.optim.AdamW(state.network.parameters())  # fused needs data
    batch = Batch(0, FACES, np.arange(8), np.arange(8) < 6, HEAD[:8])
    assert state.step(SingleProcessEngine(state), batch, 1).is_meta
