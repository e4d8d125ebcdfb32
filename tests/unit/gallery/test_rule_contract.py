"""The behavior that every `MatchingRule` must have."""

from typing import get_args, get_protocol_members

import numpy as np
import pytest

from kithface.gallery import Gallery, Matcher, Rule, enroll, heal, learn, refit, undo
from kithface.gallery.ensemble import MAX_MEMBERS
from kithface.gallery.rules import MatchingRule, load_rule
from tests.support.gallery.generated_embeddings import EmbeddingGenerator
from tests.support.gallery.simulated_camera import enroll_all

IDENTITY_COUNT = 12
SEQUENCES = EmbeddingGenerator().sample(IDENTITY_COUNT, 15, 3)
"""Identities × sequences × frames × dimensions. Sequence 0 is the enrollment."""


@pytest.fixture(scope="module", params=get_args(Rule))
def rule(request):
    return request.param


@pytest.fixture(scope="module")
def ensembles(rule):
    return enroll_all(Gallery(rule=rule), SEQUENCES[:, 0]).ensembles


@pytest.fixture
def matcher(rule, ensembles):
    return create_matcher(rule, ensembles.items())


def create_matcher(rule, items):
    matcher = Matcher(rule=rule)
    for key, ensemble in items:
        matcher.put(key, ensemble.packed())
    return matcher


def test_rule_implements_every_protocol_method(rule):
    assert get_protocol_members(MatchingRule) <= set(dir(load_rule(rule)))


def test_empty_gallery_returns_unknown(rule):
    matcher = Matcher(rule=rule)
    decision = matcher.decide(SEQUENCES[0, 1])
    assert (decision.key, decision.learnable, matcher.stale()) == (None, False, [])
    assert matcher.compute_operating_point().estimated_fpir is None


def test_enrolled_identities_are_identified(matcher):
    keys = [matcher.decide(sequence).key for sequence in SEQUENCES[:, 1]]
    assert keys == [str(label) for label in range(IDENTITY_COUNT)]


def test_query_is_accepted_only_above_threshold(matcher):
    impostor_probes = EmbeddingGenerator(seed=1).sample(20, 3)
    decisions = [matcher.decide(sequence) for sequence in (*SEQUENCES[:, 1], *impostor_probes)]
    assert any(decision.key is None for decision in decisions)
    for decision in decisions:
        assert (decision.key is not None) == (decision.score > decision.threshold)
        assert decision.key is not None or not decision.learnable


def test_decision_reports_threshold_source_of_operating_point(matcher):
    expected = matcher.compute_operating_point().threshold_source
    assert matcher.decide(SEQUENCES[0, 1, 0]).threshold_source == expected


def test_decisions_are_independent_of_insertion_order(rule, ensembles, matcher):
    reversed_matcher = create_matcher(rule, reversed(ensembles.items()))
    for sequence in SEQUENCES[:, 1]:
        actual, expected = reversed_matcher.decide(sequence), matcher.decide(sequence)
        assert actual.key == expected.key
        assert actual.threshold == pytest.approx(expected.threshold, abs=1e-5)


def test_context_names_rule_and_excludes_own_frames(rule, matcher):
    context = matcher.context("0")
    assert context.rule == rule
    assert len(context.lenders) == len(context.negatives)
    assert "0" not in context.lenders


def test_enrollment_is_deterministic(matcher):
    first, second = (enroll(None, SEQUENCES[0, 0], matcher.context("0")) for _ in range(2))
    assert first.to_bytes() == second.to_bytes()


def test_update_is_idempotent_and_reversible(ensembles, matcher):
    context = matcher.context("0")
    updated = learn(ensembles["0"], SEQUENCES[0, 1], "update", context)
    assert updated.decisions == ("update",)
    assert learn(updated, SEQUENCES[0, 2], "update", context) is updated
    assert undo(updated, "update").to_bytes() == ensembles["0"].to_bytes()


def test_eviction_limits_member_count_and_keeps_labeled_member(ensembles, matcher):
    ensemble = ensembles["0"]
    for index, sequence in enumerate(SEQUENCES[0, 1:]):
        ensemble = learn(ensemble, sequence, str(index), matcher.context("0"))
    assert len(ensemble.members) == ensemble.packed().member_count == MAX_MEMBERS
    assert ensemble.labelled is ensembles["0"].labelled


def test_review_rejects_only_mislabeled_update(ensembles, matcher):
    ensemble = ensembles["0"]
    updates = {"first": SEQUENCES[0, 1], "mislabeled": SEQUENCES[1, 1], "second": SEQUENCES[0, 2]}
    for decision_id, sequence in updates.items():
        ensemble = learn(ensemble, sequence, decision_id, matcher.context("0"))
    matcher.put("0", ensemble.packed())
    assert heal(ensemble, matcher.review("0", ensemble)).decisions == ("first", "second")


def test_refitting_stale_keys_removes_references_to_removed_identity(ensembles, matcher):
    matcher.remove("0")
    remaining = {key: ensemble for key, ensemble in ensembles.items() if key != "0"}
    for key in matcher.stale():
        remaining[key] = refit(ensembles[key], matcher.context(key))
        matcher.put(key, remaining[key].packed())
        np.testing.assert_array_equal(
            remaining[key].labelled.frames, ensembles[key].labelled.frames
        )
    assert matcher.stale() == []
    assert not any("0" in ensemble.packed().lenders for ensemble in remaining.values())


def test_enrollment_checks_are_available(ensembles, matcher):
    assert matcher.duplicate(SEQUENCES[3, 1]) == "3"
    assert matcher.find_mismatches("3", ensembles["3"], SEQUENCES[3:5, 1]) == [1]
