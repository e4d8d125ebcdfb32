from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from sklearn.metrics.pairwise import cosine_similarity

from kithface.errors import NotFoundError
from kithface.gallery import Context, Impostors, Matcher, Packed, enroll
from tests.support.gallery.generated_embeddings import EmbeddingGenerator


def create_packed(frames):
    return enroll(None, frames, Context()).packed()


def put_all(matcher, identities):
    for label, frames in enumerate(identities):
        matcher.put(str(label), create_packed(frames))
    return matcher


def compute_accept_rate(matcher, sequences, camera=None):
    return np.mean([matcher.decide(sequence, camera).key is not None for sequence in sequences])


def test_scores_equal_exhaustive_whitened_cosines(generator):
    background, identities = generator.sample(200, 1), generator.sample(30, 1)
    probes = generator.sample(20)
    mean = background.mean(axis=(0, 1))
    covariance = np.cov(background[:, 0].T)
    shrunk = covariance * 64 / np.trace(covariance) + (0.5 + 64 / 200) * np.eye(64)
    whitening_matrix = fractional_matrix_power(shrunk, -0.5)
    cosines = cosine_similarity(
        (probes - mean) @ whitening_matrix, (identities[:, 0] - mean) @ whitening_matrix
    )
    matcher = put_all(Matcher(background), identities)
    scores = [matcher.decide(probe).score for probe in probes]
    assert scores == pytest.approx(cosines.max(axis=1), abs=1e-5)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.none() | st.integers(0, 5)), max_size=25))
def test_rebuilt_matcher_equals_incrementally_updated_matcher(changes):
    generator = EmbeddingGenerator(16, 16, noise=0.2)
    background, identities = generator.sample(40, 2), generator.sample(6, 4)
    incremental, rebuilt, packed_by_key = Matcher(background), Matcher(background), {}
    for key, label in changes:
        if label is None:
            incremental.remove(key)
            packed_by_key.pop(key, None)
        else:
            packed_by_key[key] = create_packed(identities[label, :2])
            incremental.put(key, packed_by_key[key])
    for key in sorted(packed_by_key, reverse=True):
        rebuilt.put(key, Packed.from_bytes(packed_by_key[key].to_bytes()))
    assert len(incremental) == len(packed_by_key)
    for probe in identities[:, 2:]:
        *actual, actual_runner_up = astuple(incremental.decide(probe))
        *expected, expected_runner_up = astuple(rebuilt.decide(probe))
        assert actual == pytest.approx(expected, abs=1e-5)
        assert actual_runner_up == pytest.approx(expected_runner_up, abs=1e-5)


@pytest.mark.parametrize("fpir", [0.01, 0.1])
def test_measured_fpir_matches_configured_fpir(generator, fpir):
    matcher = put_all(Matcher(generator.sample(3000, 3), fpir), generator.sample(20, 5))
    assert compute_accept_rate(matcher, generator.sample(2000, 3)) == pytest.approx(fpir, rel=0.5)


@pytest.mark.parametrize(("background_size", "photo_count"), [(100, 4), (100, 1), (25, 4)])
@pytest.mark.parametrize(
    "generator_arguments",
    [(128, 12, 2, 0.3), (512, 200, 0.3, 0.8)],
    ids=["low-rank", "high-dimensional"],
)
def test_small_background_bounds_fpir_at_any_sequence_length(
    generator_arguments, background_size, photo_count
):
    generator = EmbeddingGenerator(*generator_arguments)
    identities = generator.sample(10, 10)
    matcher = put_all(Matcher(generator.sample(background_size, photo_count)), identities[:, :5])
    for frame_count in (1, 4, 20):
        assert compute_accept_rate(matcher, generator.sample(300, frame_count)) <= 0.025
    assert compute_accept_rate(matcher, identities[:, 5:]) >= 0.9


def test_copies_of_one_impostor_do_not_calibrate(generator):
    matcher = put_all(Matcher(generator.sample(1, 3).repeat(50, axis=0)), generator.sample(3, 5))
    assert not matcher.decide(generator.sample(1)).calibrated


def test_query_similar_to_all_identities_is_rejected_without_background():
    generator = EmbeddingGenerator(common_norm=3)
    identities = generator.sample(20, 6)
    matcher = put_all(Matcher(), identities[:, :5])
    assert compute_accept_rate(matcher, generator.sample(300, 1)) <= 0.03
    assert compute_accept_rate(matcher, identities[:, 5]) >= 0.9


def test_camera_uses_own_background():
    clean_generator = EmbeddingGenerator()
    noisy_generator = EmbeddingGenerator(common_norm=2, seed=1)
    matcher = Matcher(
        clean_generator.sample(300, 2), cameras={"yard": noisy_generator.sample(300, 2)}
    )
    identities, impostor_probes = noisy_generator.sample(1, 6), noisy_generator.sample(300, 1)
    put_all(matcher, identities[:, :5])
    assert compute_accept_rate(matcher, impostor_probes, "door") > 0.5
    assert compute_accept_rate(matcher, impostor_probes, "yard") <= 0.025
    assert compute_accept_rate(matcher, identities[:, 5], "yard") == 1


@pytest.mark.parametrize("background_size", [0, 300])
def test_duplicate_finds_only_enrolled_identities(generator, background_size):
    identities = generator.sample(20, 10)
    matcher = put_all(Matcher(generator.sample(background_size, 3)), identities[:, :5])
    assert [matcher.duplicate(frames) for frames in identities[:, 5:]] == list(map(str, range(20)))
    assert not any(matcher.duplicate(frames) for frames in generator.sample(200, 5))


def test_concurrent_reads_after_write_equal_sequential_reads(generator):
    """The background includes the enrolled identities, so the first read refits its whitening."""
    identities = generator.sample(60, 6)
    sequential, concurrent = (
        put_all(Matcher(identities[:, :2]), identities[:8, 2:5]) for _ in range(2)
    )
    expected = [sequential.decide(probe) for probe in identities[:, 5]]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(concurrent.decide, identities[:, 5])) == expected


def test_removed_identities_return_to_background(generator):
    identities = generator.sample(60, 6)
    matcher = put_all(Matcher(identities[:, :2]), identities[:8, 2:5])
    matcher.decide(identities[0, 5])
    for label in range(3, 8):
        matcher.remove(str(label))
    expected = put_all(Matcher(identities[:, :2]), identities[:3, 2:5]).decide(identities[0, 5])
    assert matcher.decide(identities[0, 5]).score == pytest.approx(expected.score, abs=1e-5)


def test_emptied_matcher_accepts_different_dimensions(generator):
    matcher = put_all(Matcher(), generator.sample(1, 2))
    matcher.remove("0")
    assert put_all(matcher, [np.ones(8)]).decide(np.ones(8)).key == "0"


def test_review_of_unknown_key_raises(generator):
    with pytest.raises(NotFoundError):
        Matcher().review("removed", enroll(None, generator.sample(2), Context()))


def test_measured_impostors_raise_threshold_for_weak_encoder():
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(12, 128))

    def sample_identity(photo_count):
        return (rng.normal(size=12) + 0.2 * rng.normal(size=(photo_count, 12))) @ basis

    test_set = np.concatenate([sample_identity(4) for _ in range(100)]).astype(np.float32)
    measured = Impostors.measure(test_set, np.repeat(np.arange(100), 4))
    default_matcher, measured_matcher = Matcher(), Matcher(impostors=[measured])
    identities = [sample_identity(6) for _ in range(2)]
    for key, frames in enumerate(identities):
        for matcher in (default_matcher, measured_matcher):
            matcher.put(str(key), create_packed(frames[:5]))
    impostor_probes = [sample_identity(1) for _ in range(1000)]
    assert np.mean([bool(default_matcher.decide(probe).key) for probe in impostor_probes]) > 0.05
    assert np.mean([bool(measured_matcher.decide(probe).key) for probe in impostor_probes]) < 0.025
    assert [measured_matcher.decide(frames[5]).key for frames in identities] == ["0", "1"]
