import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kithface.adaptation.preparation.holdout import select_test_identities
from kithface.adaptation.preparation.overlap import NO_MATCH, find_overlap
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.evaluation.preprocessing import l2_normalize_checked
from tests.support.shared_data import read_people

RNG = np.random.default_rng(0)
KNOWN = l2_normalize_checked(RNG.normal(size=(200, 128)))
IMPOSTORS = l2_normalize_checked(RNG.normal(size=(50, 128)))
NUMERIC_NAMES = [str(number) for number in range(200)]


def perturb_centroids(centroids, similarity):
    noise = l2_normalize_checked(np.random.default_rng(1).normal(size=centroids.shape))
    return l2_normalize_checked(similarity * centroids + (1 - similarity**2) ** 0.5 * noise)


def test_centroids_match_regardless_of_names():
    new = np.concatenate([IMPOSTORS, perturb_centroids(KNOWN[100:110], 0.8)])
    matches = find_overlap(new, NUMERIC_NAMES[:60], KNOWN, NUMERIC_NAMES)
    assert matches.tolist() == [NO_MATCH] * 50 + list(range(100, 110))


def test_confirmed_names_match_identities_with_low_similarity():
    new = np.concatenate([perturb_centroids(KNOWN[:9], 0.45), perturb_centroids(KNOWN[9:10], 0.1)])
    names = [f"Person {n}" for n in NUMERIC_NAMES]
    matches = find_overlap(new, [name.upper() for name in names[:10]], KNOWN, names)
    assert matches.tolist() == list(range(10))


def test_a_collapsed_embedding_space_gives_almost_no_match():
    known, new = (l2_normalize_checked(v[:, :8] + 0.3) for v in (KNOWN, IMPOSTORS))
    assert (find_overlap(new, ["new"] * 50, known, NUMERIC_NAMES) == NO_MATCH).mean() >= 0.96


def test_identities_in_both_cfp_and_lfw_are_matched(shared):
    embedder = Embedder(load_encoder(shared / "models/mobilefacenet.onnx"), threads=2)
    lines = (shared / "data/cfp-also-in-lfw.txt").read_text().splitlines()
    lfw_name_by_cfp_name = dict(line.split() for line in lines)
    cfp, lfw = read_people("cfp-aligned.zip"), read_people("lfw-aligned.zip")
    new = list(cfp)[:100]
    known = list(
        dict.fromkeys(
            [lfw_name_by_cfp_name[n] for n in new if n in lfw_name_by_cfp_name] + list(lfw)[-300:]
        )
    )

    def compute_centroids(people, names, step):
        photos = (list(people[name].values())[::step][:5] for name in names)
        return l2_normalize_checked(
            [embedder.embed_encoded_images(images).mean(0) for images in photos]
        )

    matches = find_overlap(
        compute_centroids(cfp, new, 3), new, compute_centroids(lfw, known, 1), known
    )
    matched_names = {
        name: known[match] for name, match in zip(new, matches, strict=True) if match >= 0
    }
    assert matched_names.items() <= lfw_name_by_cfp_name.items()
    assert len(matched_names) >= 0.85 * sum(name in lfw_name_by_cfp_name for name in new)


@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from("-Tt")), min_size=1, max_size=80))
def test_no_identity_moves_between_training_and_testing(people):
    image_counts, previous_split = map(np.array, zip(*people, strict=True))
    was_trained, was_tested = previous_split == "T", previous_split == "t"
    names = NUMERIC_NAMES[: len(people)]
    is_held_out = select_test_identities(names, image_counts, was_trained, was_tested, 0.25)
    assert is_held_out[was_tested].all()
    assert not is_held_out[was_trained].any()
    assert (image_counts[is_held_out & ~was_tested] > 1).all()


@pytest.mark.parametrize(("identity_count", "expected"), [(3, 2), (12, 8), (100, 25), (5000, 400)])
def test_the_held_out_count_is_bounded_and_independent_of_order(identity_count, expected):
    names = [str(number) for number in range(identity_count)]
    empty_mask = np.zeros(identity_count, bool)
    arguments = np.full(identity_count, 2), empty_mask, empty_mask, 0.25
    is_held_out = select_test_identities(names, *arguments)
    assert is_held_out.sum() == expected
    assert (select_test_identities(names[::-1], *arguments) == is_held_out[::-1]).all()
