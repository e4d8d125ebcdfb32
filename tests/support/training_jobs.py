"""Pipeline jobs without a workspace, and the comparison of their results."""

import numpy as np
import onnx
from onnx import numpy_helper

from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import TrainingJob, run_preparation
from kithface.adaptation.plan import read_history
from tests.support.synthetic_data import create_synthetic_dataset, create_tiny_encoder


def create_job(parent, target, source, settings, directory, gate_tolerance=0.02):
    return TrainingJob(
        parent=parent,
        target=target,
        source=source,
        settings=settings,
        run_directory=directory / "run",
        domain_directory=directory / "domains",
        gate_tolerance=gate_tolerance,
    )


def prepare_small_plan(settings, directory, executor):
    """The class count is odd, so the head shards of two workers differ in size."""
    source = create_synthetic_dataset(directory / "source", range(31))
    target = create_synthetic_dataset(directory / "target", range(100, 124), photos=6)
    job = create_job(ModelBundle(create_tiny_encoder()), target, source, settings, directory)
    return run_preparation(job, executor).plan


def assert_same_training(plan, reference):
    """The results differ by under 1% of the distance that `reference` moved the weights."""
    stored_weights = reference.initial_weights, plan.result, reference.result
    for initial, actual, expected in zip(*map(_read_arrays, stored_weights), strict=True):
        assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - initial)
    history, expected_history = read_history(plan.directory), read_history(reference.directory)
    assert [row.seen for row in history] == [row.seen for row in expected_history]
    np.testing.assert_allclose(history, expected_history, rtol=0.01)


def _read_arrays(weights):
    tensors = onnx.load_from_string(weights.read_encoder().onnx).graph.initializer
    parameters = np.concatenate([numpy_helper.to_array(tensor).ravel() for tensor in tensors])
    return parameters, weights.read_head()
