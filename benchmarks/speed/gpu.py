"""Training steps on a GPU, at MS1M's size. It needs only PyTorch, NumPy and ONNX.

Faces and weights are generated, and stay in memory. BatchNorm is not folded as it is in a real
onboarding, since that needs onnxruntime.
"""

import time
from dataclasses import replace

import numpy as np
import torch

from benchmarks.speed import Row, paper_loop
from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.single_process_engine import SingleProcessEngine
from kithface.adaptation.training.step import Batch, TrainingState
from kithface.encoders.graph.backbones import build_random_backbone
from kithface.encoders.graph.standardization import standardize_graph
from kithface.vision import FACE_SIZE

OLD_CLASS_COUNT, NEW_CLASS_COUNT = 93_431, 10_444
WARMUP_STEPS = 5


def measure_rows():
    if not torch.cuda.is_available():
        print("| Training on a GPU | | | | Not measured: no GPU |", flush=True)
        return
    for method in ("fawf", "base", "joint"):
        for row in compare_training_steps(method, "cuda"):
            yield row._replace(note=f"{torch.cuda.get_device_name()}; {row.note}")


def compare_training_steps(
    method,
    device,
    backbone="iresnet50",
    old_count=OLD_CLASS_COUNT,
    new_count=NEW_CLASS_COUNT,
    batch_size=256,
    step_count=50,
):
    """Yields a row without `torch.compile`, and then a row with it."""
    torch.backends.cudnn.benchmark = True
    settings, rng = TrainingSettings.from_method(method), np.random.default_rng(0)
    graph = build_random_backbone(backbone, 0)
    dimension = graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    encoder = standardize_graph(graph)
    class_count = old_count if method == "base" else old_count + new_count
    head = rng.standard_normal((class_count, dimension), np.float32)
    head /= np.linalg.norm(head, axis=1, keepdims=True)
    teacher_class_count = old_count if settings.needs_teacher else 0
    classes = rng.integers(class_count, size=batch_size)
    faces = rng.integers(256, size=(batch_size, FACE_SIZE, FACE_SIZE, 3), dtype=np.uint8)
    teacher_features = head[classes] if teacher_class_count else None
    batch = Batch(0, faces, classes, classes < teacher_class_count, teacher_features)

    def measure_milliseconds_per_image(train):
        timestamps = []

        def generate_batches():
            for count in (WARMUP_STEPS, step_count):
                yield from [batch] * count
                torch.get_device_module(device).synchronize()
                timestamps.append(time.perf_counter())

        train(generate_batches())
        return 1000 * (timestamps[1] - timestamps[0]) / (step_count * batch_size)

    def train_baseline(batches):
        total_steps, is_base = WARMUP_STEPS + step_count, method == "base"
        paper_loop.train(encoder, head, teacher_class_count, batches, total_steps, device, is_base)

    def train_kithface(batches):
        state = TrainingState(encoder, head, teacher_class_count, settings, ProcessGroup(), device)
        engine = SingleProcessEngine(state)
        for step_batch in batches:
            state.step(engine, step_batch, 0.1)

    baseline = measure_milliseconds_per_image(train_baseline)
    for compile in (False, True):
        torch.compiler.reset()
        settings = replace(settings, compile=compile)
        milliseconds = measure_milliseconds_per_image(train_kithface)
        note = f"{1000 / baseline:,.0f} and {1000 / milliseconds:,.0f} images a second"
        yield Row(
            f"`{method}`{', compiled' * compile}", baseline, milliseconds, "ms an image", note
        )
