import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training import losses
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.head import ShardedClassifierHead


def create_unit_vectors(row_count, seed):
    return F.normalize(torch.randn(row_count, 16, generator=torch.Generator().manual_seed(seed)))


def compute_reference_loss(features, weights, classes, teacher, old_weights, settings):
    cosines = features @ weights.T
    hard = F.cross_entropy(
        settings.scale * (cosines - settings.margin * F.one_hot(classes, len(weights))), classes
    )
    logit_scale = settings.scale / settings.temperature
    targets = (logit_scale * teacher @ old_weights.T).softmax(1)
    soft = F.cross_entropy(logit_scale * cosines[:, : len(old_weights)], targets)
    return hard + settings.distillation * soft


@pytest.mark.parametrize("distillation", [0, 1, 2.5])
def test_the_head_matches_the_reference_loss_and_gradients(distillation):
    settings = TrainingSettings(distillation=distillation, temperature=3)
    initial_weights, teacher = create_unit_vectors(9, 0), create_unit_vectors(6, 1)
    classes = np.array([0, 8, 3, 3, 5, 7])
    features = create_unit_vectors(6, 2).requires_grad_()
    weights = initial_weights.clone().requires_grad_()
    expected = compute_reference_loss(
        features, weights, torch.tensor(classes), teacher, initial_weights[:5], settings
    )
    feature_gradient, weight_gradient = torch.autograd.grad(expected, [features, weights])

    head = ShardedClassifierHead(initial_weights, 5, settings, ProcessGroup(), "cpu")
    loss = head.compute_loss(features, classes, teacher, np.random.default_rng(0))
    loss.backward()
    head.step(0.1)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(features.grad, feature_gradient)
    torch.testing.assert_close(
        head.gather_weights(), F.normalize(initial_weights - 0.1 * 6 / 64 * weight_gradient)
    )


def test_the_anchor_loss_applies_only_to_exemplars():
    features, teacher = create_unit_vectors(4, 0), create_unit_vectors(4, 1)
    distances = 1 - F.cosine_similarity(features, teacher)
    loss = losses.anchor_loss(features, teacher, torch.tensor([True, False, False, True]))
    torch.testing.assert_close(loss, (distances[0] + distances[3]) / 4)


def test_the_teacher_head_is_frozen():
    settings = TrainingSettings()
    initial_weights, teacher = create_unit_vectors(9, 0), create_unit_vectors(2, 1)
    features, classes, rng = create_unit_vectors(2, 2), np.array([0, 8]), np.random.default_rng(0)
    head = ShardedClassifierHead(initial_weights, 5, settings, ProcessGroup(), "cpu")
    head.compute_loss(features, classes, teacher, rng).backward()
    head.step(1)
    updated_weights = head.gather_weights()
    expected = compute_reference_loss(
        features, updated_weights, torch.tensor(classes), teacher, initial_weights[:5], settings
    )
    torch.testing.assert_close(head.compute_loss(features, classes, teacher, rng), expected)


@given(class_count=st.integers(2, 12), shard_count=st.integers(1, 14), seed=st.integers(0, 99))
def test_any_sharding_gives_the_unsharded_loss(class_count, shard_count, seed):
    rng = torch.Generator().manual_seed(seed)
    student, teacher = 30 * torch.randn(2, 5, class_count, generator=rng, dtype=torch.float64)
    student.requires_grad_()
    labels = torch.randint(class_count, (5,), generator=rng)
    hard, soft = [], []
    for rank in range(shard_count):
        columns = torch.where(labels % shard_count == rank, labels // shard_count, -1)
        hard.append(losses.summarize_cosface(student[:, rank::shard_count], columns, 4))
        soft.append(
            losses.summarize_distillation(
                student[:, rank::shard_count], teacher[:, rank::shard_count]
            )
        )
    actual = losses.cosface_loss(torch.stack(hard)) + losses.distillation_loss(torch.stack(soft))
    expected = F.cross_entropy(student - 4 * F.one_hot(labels, class_count), labels)
    expected = expected + F.cross_entropy(student, teacher.softmax(1))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, student) for x in (actual, expected)))


def test_sampling_scores_the_batch_classes_and_a_fraction_of_the_others():
    settings = TrainingSettings(negatives=0.2, scale=4)
    initial_weights = create_unit_vectors(500, 0)
    features, teacher = create_unit_vectors(3, 1), create_unit_vectors(3, 2)
    classes = np.array([7, 300, 499])
    head = ShardedClassifierHead(initial_weights, 250, settings, ProcessGroup(), "cpu")
    loss = head.compute_loss(features, classes, teacher, np.random.default_rng(0))
    loss.backward()
    head.step(1)

    sampled = torch.nonzero((head.gather_weights() != initial_weights).any(1)).flatten()
    assert set(classes) <= set(sampled.tolist())
    assert 70 < len(sampled) < 135
    columns = torch.searchsorted(sampled, torch.tensor(classes))
    old_weights = initial_weights[sampled[sampled < 250]]
    torch.testing.assert_close(
        loss,
        compute_reference_loss(
            features, initial_weights[sampled], columns, teacher, old_weights, settings
        ),
    )
