"""The accuracy figures in the manual, on fewer splits than the benchmarks use."""

import numpy as np
import pytest

from kithface import Gallery
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from tests.support.gallery.attacks import (
    HealingMetrics,
    measure_healing,
    measure_hijacking,
    run_morphing_attack,
    run_repetition_attack,
)
from tests.support.gallery.error_rates import measure_before_learning, measure_standardized_svms
from tests.support.gallery.lfw_crops import choose_crops
from tests.support.gallery.simulated_camera import (
    Split,
    compute_fnir,
    compute_fpir,
    enroll_all,
    load_camera,
)
from tests.support.gallery.sites import (
    BACKGROUND_TYPES,
    Site,
    embed_identities,
    measure_split,
    read_lfw_background,
    read_orl,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def camera(shared):
    return load_camera(shared)


@pytest.fixture(scope="module")
def learning_runs(camera):
    splits = [Split.sample(camera["regulars"], 50, 100, seed) for seed in range(2)]
    return [(split, split.learn(split.enroll(Gallery(camera["background"])))) for split in splits]


@pytest.fixture(scope="module")
def lfw_crops(shared):
    return choose_crops()


@pytest.fixture(scope="module")
def orl_site(shared):
    embedder = Embedder.for_best_device(load_encoder(shared / "models/sface.onnx"))
    identities = embed_identities(embedder, read_orl())
    background = embed_identities(embedder, read_lfw_background())
    return Site("ORL", identities, len(identities), background)


@pytest.mark.parametrize("gallery_size", [1, 3, 10, 50, 200, 1000])
def test_fpir_is_bounded_at_any_gallery_size(camera, gallery_size):
    assert measure_before_learning(camera, camera["background"], gallery_size, seed=0).fpir <= 0.025
    assert measure_before_learning(camera, None, gallery_size, seed=0).fpir <= 0.03


def test_fnir_is_below_standardized_svm_baseline(camera):
    arguments = camera, camera["background"], 200, 0
    baseline = measure_standardized_svms(*arguments)
    assert measure_before_learning(*arguments).fnir < baseline.fnir - 0.03


def test_learning_reaches_high_f1_at_bounded_fpir(camera, learning_runs):
    assert np.mean([split.evaluate(gallery).f1 for split, gallery in learning_runs]) >= 0.9
    assert max(compute_fpir(gallery, camera["strangers"]) for _, gallery in learning_runs) <= 0.025


@pytest.mark.parametrize("use_nearest", [False, True])
def test_heal_removes_mislabeled_updates(learning_runs, use_nearest):
    rows = [measure_healing(*run, use_nearest, seed=0) for run in learning_runs]
    metrics = HealingMetrics(*np.mean(rows, axis=0))
    assert metrics.mislabeled_removed_fraction >= 0.9
    assert metrics.other_removed_fraction <= 0.02
    assert metrics.healed_f1 >= metrics.clean_f1 - 0.02


@pytest.mark.parametrize(
    ("attack", "max_accept_rate"), [(run_repetition_attack, 0.05), (run_morphing_attack, 0.3)]
)
def test_nearest_impostor_does_not_hijack_identity(camera, attack, max_accept_rate):
    split = Split.sample(camera["regulars"], 50, 100, seed=0)
    metrics = measure_hijacking(split, Gallery(camera["background"]), attack)
    assert metrics.victim_after >= metrics.victim_before - 0.05
    assert metrics.impostor_after <= max_accept_rate


@pytest.mark.parametrize("model_name", ["sface", "mobilefacenet"])
def test_lfw_error_rates_without_background(shared, lfw_crops, model_name):
    embedder = Embedder(load_encoder(shared / "models" / f"{model_name}.onnx"))
    identities = np.array([embedder.embed(crops[:7]) for crops in lfw_crops["known"][:10]])
    gallery = enroll_all(Gallery(), identities[:, :5])
    assert compute_fnir(gallery, identities[:, 5]) + compute_fnir(gallery, identities[:, 6]) <= 0.2
    assert compute_fpir(gallery, map(embedder.embed, lfw_crops["strangers"][:40])) <= 0.03
    for crops in lfw_crops["blur of 6 px"][:10] + lfw_crops["non-faces"][:10]:
        assert gallery.observe(embedder.embed(crops)).update is None


@pytest.mark.parametrize("background_type", BACKGROUND_TYPES)
def test_orl_error_rates_with_each_background(orl_site, background_type):
    for gallery_size in (1, 3, 10):
        rates = measure_split(orl_site, gallery_size, background_type, seed=0)
        assert max(rates.fpir_before, rates.fpir_after) <= 0.03
        assert rates.fnir_after <= 0.15
