"""Thresholds from a site's own scores, on generated embeddings."""

import numpy as np
import pytest

from kithface import Gallery
from kithface.gallery import Context, Matcher, enroll, learn
from kithface.gallery.calibrated.cohort import MAX_COHORT_SIZE, Cohort
from kithface.gallery.calibrated.runner_ups import (
    MAX_RUNNER_UPS,
    MAX_RUNNER_UPS_PER_IDENTITY,
    RunnerUpWindow,
)
from kithface.gallery.decision import RunnerUp
from kithface.gallery.tails import compute_deviate, compute_pair_rate, fit_spread
from tests.support.gallery.generated_embeddings import EmbeddingGenerator
from tests.support.gallery.simulated_camera import compute_fnir, compute_fpir, enroll_all


def get_threshold(gallery):
    return gallery.compute_operating_point().threshold


@pytest.mark.parametrize("pair_rate", [0.3, 1e-2, 1e-7])
def test_pair_rate_is_inverse_of_deviate(pair_rate):
    assert compute_pair_rate(compute_deviate(pair_rate)) == pytest.approx(pair_rate)


def test_fit_spread_supports_unequal_comparison_counts():
    rng = np.random.default_rng(0)
    counts = np.repeat([20.0, 500.0], 1000)
    best_rates = 1 - rng.random(len(counts)) ** (1 / counts)
    excesses = 0.1 * np.array([compute_deviate(rate) for rate in best_rates])
    assert fit_spread(excesses, counts, 200, 0.01) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("gallery_size", [5, 20, 100, pytest.param(800, marks=pytest.mark.slow)])
def test_out_of_domain_background_does_not_raise_fpir(gallery_size):
    background, fpirs = EmbeddingGenerator(128, 128).sample(1000, 1), []
    for seed in range(1, 6):
        generator = EmbeddingGenerator(128, 128, common_norm=0.8, seed=seed)
        identities = generator.sample(gallery_size, 4)
        gallery = enroll_all(Gallery(background), identities[:, :3])
        fpirs.append(compute_fpir(gallery, generator.sample(400, 1)))
        assert compute_fnir(gallery, identities[:, 3]) <= 0.1
    assert np.mean(fpirs) <= 0.015


@pytest.mark.parametrize(
    ("background_size", "gallery_size"), [(26, 1), (30, 8), (26, 26), (300, 60)]
)
def test_enrolled_identities_in_background_have_no_effect(generator, background_size, gallery_size):
    identities, probes = generator.sample(background_size, 8), generator.sample(20, 1)
    with_overlap = enroll_all(Gallery(identities[:, :4]), identities[:gallery_size, 4:7])
    without_overlap = enroll_all(
        Gallery(identities[gallery_size:, :4]), identities[:gallery_size, 4:7]
    )
    for probe in (*probes, *identities[:gallery_size, 7]):
        actual, expected = with_overlap.identify(probe), without_overlap.identify(probe)
        assert actual.name == expected.name
        assert actual.threshold == pytest.approx(expected.threshold, abs=0.06)


def test_duplicate_enrollment_does_not_raise_threshold(generator):
    identities = generator.sample(40, 6)
    gallery = enroll_all(Gallery(), identities[:, :3])
    before = get_threshold(gallery)
    gallery.enroll("duplicate", identities[0, 3:])
    assert get_threshold(gallery) == pytest.approx(before, abs=0.02)


def test_only_observed_genuine_queries_count_as_traffic():
    generator = EmbeddingGenerator(128, 128)
    identities = generator.sample(30, 6, 2)
    gallery = enroll_all(Gallery(), identities[:, 0])
    before = gallery.compute_operating_point()
    compute_fnir(gallery, identities[:, 1])
    for impostor_probe in generator.sample(50, 2):
        gallery.observe(impostor_probe)
    assert gallery.compute_operating_point() == before
    gallery.undo(gallery.observe(identities[0, 1]).update)
    assert gallery.compute_operating_point() == before
    for sequence in identities[:, 1:].reshape(-1, 2, 128):
        gallery.observe(sequence)
    after = gallery.compute_operating_point()
    assert (before.threshold_source, after.threshold_source) == ("enrolled", "traffic")
    assert after.estimated_fpir > before.estimated_fpir
    assert compute_fpir(gallery, generator.sample(1000, 2)) <= 0.025


def test_heal_removes_impostors_learned_under_earlier_threshold():
    generator = EmbeddingGenerator(128, 128, common_norm=1.2)
    identities, gallery = generator.sample(30, 2, 3), Gallery()
    gallery.enroll("first", identities[0, 0])
    impostor_ids = [
        gallery.observe(impostor_probe).update for impostor_probe in generator.sample(3, 3)
    ]
    genuine_id = gallery.observe(identities[0, 1]).update
    assert all(impostor_ids)
    enroll_all(gallery, identities[1:, 0])
    assert gallery.heal() == impostor_ids
    assert gallery.ensembles["first"].decisions == (genuine_id,)


def test_review_uses_threshold_of_source_camera(generator):
    matcher, identities = Matcher(), generator.sample(30, 2, 3)
    ensembles = [enroll(None, sequences[0], Context()) for sequences in identities]
    ensembles[0] = learn(ensembles[0], identities[0, 1], "update", Context())
    for key, ensemble in enumerate(ensembles):
        matcher.put(str(key), ensemble.packed())
        matcher.add_runner_up(str(key), str(key), RunnerUp(2.0, 0.1, 29, False), "noisy")
    assert matcher.review("0", ensembles[0], {"update": "clean"}) == set()
    assert matcher.review("0", ensembles[0], {"update": "noisy"}) == {"update"}


def test_runner_up_window_is_bounded_and_erases_identities():
    window, runner_up = RunnerUpWindow(), RunnerUp(0.3, 0.1, 9, False)
    for index in range(100):
        window.add(f"frequent {index}", "frequent", runner_up)
    assert len(window.by_decision) == MAX_RUNNER_UPS_PER_IDENTITY
    window.remove_identity("frequent")
    assert (window.by_decision, window.identity_count) == ({}, 0)
    for index in range(MAX_RUNNER_UPS + 5):
        window.add(str(index), str(index), runner_up)
    assert (next(iter(window.by_decision)), window.identity_count) == ("5", MAX_RUNNER_UPS)


def test_cohort_is_independent_of_insertion_order():
    keys, first, second = [str(index) for index in range(2000)], Cohort(), Cohort()
    for key in (*keys, *keys[:50]):
        first.put(key)
    for key in keys[:1000]:
        first.remove(key)
    for key in reversed(keys[1000:]):
        second.put(key)
    assert first.keys == second.keys
    assert len(first.keys) == MAX_COHORT_SIZE


def test_one_similar_pair_among_three_identities_does_not_reject_genuine_photo():
    cosines = [[1, 0.28, -0.02], [0.28, 1, -0.16], [-0.02, -0.16, 1]]
    enrollments = np.pad(np.linalg.cholesky(cosines), ((0, 0), (0, 125)))
    matcher = Matcher()
    ensembles = [enroll(None, enrollment, Context()) for enrollment in enrollments]
    for index, ensemble in enumerate(ensembles):
        matcher.put(str(index), ensemble.packed())
    photos = [
        cosine * enrollments[2] + np.sqrt(1 - cosine**2) * np.eye(128)[3] for cosine in (0.55, 0.45)
    ]
    assert matcher.find_mismatches("2", ensembles[2], photos[:1]) == []
    assert matcher.find_mismatches("2", ensembles[2], photos[1:]) == [0]
