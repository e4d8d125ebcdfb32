import base64

import numpy as np
import pytest
from scipy.stats import weibull_min

from kithface.common.arrays import subsample_evenly
from kithface.errors import KithfaceError
from kithface.gallery import Context, Ensemble, Gallery, Matcher, enroll, learn, refit
from kithface.gallery.paper.svm import fit_svm
from kithface.gallery.paper.weibull import MAX_DENSITY, compute_weibull_threshold, fit_weibull
from tests.support.gallery import paper_reference
from tests.support.gallery.generated_embeddings import EmbeddingGenerator
from tests.support.gallery.simulated_camera import enroll_all

# Format 1: frames (1, 0, 0) and (0.8, 0, 0.6), each fitted against (0, 1, 0) and (0, 0, 1).
SERIALIZED_ENSEMBLE = base64.b64decode(
    "S0ZFTgEARQAAAOuVbsBbW1tudWxsLCBbImMiLCAiYiJdXSwgWyJkIiwgWyJiIiwgImMiXV1dLCBbWzEsIDNdLCBbNF"
    "0sIFsxLCAzXSwgWzRdXV0AAIA/AAAAAAAAAAAAqqo/AKgqvwCsKr8ArKq+zcxMPwAAAACamRk/mpmZPwAAQL+cmRk+"
    "m5kZvg=="
)


def create_context(negatives):
    return Context("paper", 0, negatives, ("other",) * len(negatives))


@pytest.mark.parametrize(
    ("positive_count", "negative_count"), [(5, 100), (1, 100), (50, 5), (1, 1)]
)
def test_packed_svm_matches_reference(generator, positive_count, negative_count):
    positives, negatives = generator.sample(1, positive_count)[0], generator.sample(negative_count)
    reference_svm = paper_reference.fit_svm(positives, negatives)
    expected = np.append(reference_svm.coef_, reference_svm.intercept_)
    np.testing.assert_allclose(fit_svm(positives, negatives), expected, atol=2e-3)


@pytest.mark.parametrize("shape", [0.6, 1.3, 5])
def test_weibull_fit_matches_weibull_min(shape):
    samples = 0.2 * np.random.default_rng(0).weibull(shape, 25).astype(np.float32)
    expected, _, scale = weibull_min.fit(samples, floc=0)
    assert fit_weibull(samples) == pytest.approx((expected, scale), rel=2e-3)


@pytest.mark.parametrize("shape", [0.6, 1.3, 5])
def test_density_at_weibull_threshold_is_max_density(shape):
    tail = 0.2 * np.random.default_rng(0).weibull(shape, 25).astype(np.float32)
    threshold = compute_weibull_threshold(np.concatenate([-tail, [0], tail], dtype=np.float32))
    fitted_shape, scale = fit_weibull(tail)
    assert threshold > scale
    assert weibull_min.pdf(threshold, fitted_shape, 0, scale) == pytest.approx(MAX_DENSITY)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
@pytest.mark.parametrize("second_score", [np.nextafter(np.float32(1), 2), 1e6])
def test_weibull_threshold_is_finite_for_extreme_scores(scale, second_score):
    scores = np.float32(scale) * np.array([-1, -1, 0, 1, second_score], np.float32)
    assert 0 < compute_weibull_threshold(scores) < np.inf


def test_decisions_and_reviews_match_reference():
    generator = EmbeddingGenerator(noise=1.5)
    identities, negatives = generator.sample(40, 5, 5), generator.sample(100)
    matcher, reference_svms, ensembles = Matcher(rule="paper"), {}, {}
    for label in range(20):
        ensemble = enroll(None, identities[label, 0], create_context(negatives))
        for index in range(1, 1 + label % 4):
            source_label = label + (index == 3)
            ensemble = learn(
                ensemble, identities[source_label, index], str(index), create_context(negatives)
            )
        matcher.put(str(label), ensemble.packed())
        ensembles[str(label)] = ensemble
        reference_svms[str(label)] = [
            paper_reference.fit_svm(member.frames, negatives) for member in ensemble.members
        ]

    names, scores, densities = zip(
        *(
            paper_reference.identify_sequence(reference_svms, sequence)
            for sequence in identities[:, 4]
        ),
        strict=True,
    )
    decisions = [matcher.decide(sequence) for sequence in identities[:, 4]]
    assert 10 < names.count(None) < 30
    # Within 10% of the density threshold, the result depends on the solvers' tolerances.
    unambiguous_indices = np.flatnonzero(np.abs(np.array(densities) - 0.01) > 0.001)
    assert len(unambiguous_indices) >= 36
    assert [decisions[index].key for index in unambiguous_indices] == [
        names[index] for index in unambiguous_indices
    ]
    assert [decision.score for decision in decisions] == pytest.approx(scores, abs=2e-3)

    for key in ("3", "7", "11"):
        learned = ensembles[key].learned
        expected_ids = {
            member.decision
            for member in learned
            if paper_reference.identify_sequence(reference_svms, member.frames)[0] != key
        }
        assert matcher.review(key, ensembles[key]) == expected_ids >= {"3"}


def test_update_keeps_hard_positives_and_evicts_least_diverse_member():
    generator = EmbeddingGenerator(noise=3)
    sequences, negatives = generator.sample(1, 14, 8)[0], generator.sample(100)
    ensemble = enroll(None, sequences[0, :5], create_context(negatives))
    expected_frames = [sequences[0, :5]]
    for step, frames in enumerate(sequences[1:]):
        svms = [
            paper_reference.fit_svm(member_frames, negatives) for member_frames in expected_frames
        ]
        expected_frames.append(
            frames[np.argsort(paper_reference.compute_frame_scores(svms, frames))[:5]]
        )
        if len(expected_frames) > 10:
            svms.append(paper_reference.fit_svm(expected_frames[-1], negatives))
            probes = np.concatenate([*expected_frames, subsample_evenly(negatives, 50)])
            del expected_frames[paper_reference.find_least_diverse_index(svms, probes)]
        ensemble = learn(ensemble, frames, str(step), create_context(negatives))
    np.testing.assert_allclose(
        [member.frames for member in ensemble.members], expected_frames, atol=1e-6
    )


@pytest.mark.parametrize("gallery_size", [1, 2, 4])
def test_too_few_identities_for_weibull_fit_returns_unknown(generator, gallery_size):
    identities = generator.sample(gallery_size, 5)
    assert enroll_all(Gallery(rule="paper"), identities).identify(identities[0]).name is None


def test_early_enrollments_are_refitted_with_enough_negatives(generator):
    gallery = enroll_all(Gallery(rule="paper"), generator.sample(25, 5))
    for name, ensemble in gallery.ensembles.items():
        assert len(ensemble.labelled.lenders) == 100
        assert name not in ensemble.labelled.lenders


def test_refit_converts_ensemble_between_rules(generator):
    ensemble, matcher = enroll(None, generator.sample(1, 5)[0], Context()), Matcher(rule="paper")
    with pytest.raises(KithfaceError, match="refit"):
        matcher.put("a", ensemble.packed())
    fitted = refit(ensemble, create_context(generator.sample(100)))
    matcher.put("a", fitted.packed())
    assert refit(fitted, Context()).to_bytes() == ensemble.to_bytes()


def test_stored_ensemble_loads_and_agrees_with_refit():
    ensemble = Ensemble.from_bytes(SERIALIZED_ENSEMBLE)
    assert (ensemble.decisions, ensemble.packed().lenders) == (("d",), {"b", "c"})
    assert ensemble.to_bytes() == SERIALIZED_ENSEMBLE
    refitted = refit(ensemble, create_context(np.eye(3, dtype=np.float32)[1:]))
    np.testing.assert_allclose(refitted.packed().svms, ensemble.packed().svms, atol=2e-4)
