from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from kithface.common.timestamps import get_utc_now
from kithface.errors import NotFoundError
from kithface.gallery import Decision
from kithface.store import audit_log, decisions
from kithface.store.decision_queries import get_match_face, search_decisions
from kithface.store.people import PersonRepository


def write_decision(engine, decision_id, person_id, score=0.9, final=False, camera="Door"):
    write = decisions.DecisionWrite(
        id=decision_id,
        decision=Decision(person_id, score, 0.5, True),
        first_seen=get_utc_now(),
        last_seen=get_utc_now(),
        final=final,
        face=b"face",
    )
    decisions.record_decisions(engine, [write], 1, camera)


def list_changes(engine, after=0, **filters):
    rows = search_decisions(engine, 100, after=after, **filters)
    return [(row.id, row.person, row.score, row.final) for row in rows]


def test_only_a_new_name_or_finalization_advances_the_sequence_number(engine):
    write_decision(engine, "a", None, 0.3)
    write_decision(engine, "a", None, 0.4)
    assert list_changes(engine) == [("a", None, 0.4, False)]
    assert list_changes(engine, after=1) == []
    write_decision(engine, "a", "ada")
    assert list_changes(engine, after=1) == [("a", "ada", 0.9, False)]
    write_decision(engine, "a", "ada", final=True)
    write_decision(engine, "a", "grace", final=True)
    assert list_changes(engine, after=2) == [("a", "ada", 0.9, True)]


def test_reviewed_decision_keeps_the_reviewed_name(engine):
    write_decision(engine, "a", "ada")
    decisions.record_review(engine, "a", "confirmed", "a test")
    write_decision(engine, "a", "grace", final=True)
    assert list_changes(engine) == [("a", "ada", 0.9, True)]


def test_finalize_open_decisions_affects_only_that_camera(engine):
    write_decision(engine, "a", "ada")
    write_decision(engine, "b", "ada", camera="Hall")
    decisions.finalize_open_decisions(engine, "DOOR")
    assert list_changes(engine) == [("b", "ada", 0.9, False), ("a", "ada", 0.9, True)]
    assert list_changes(engine, camera="hall") == [("b", "ada", 0.9, False)]


def test_face_is_stored_only_for_a_final_match_until_it_expires(engine):
    people = PersonRepository(engine)
    ada_id, erased_id = (people.reserve(name).id for name in ("Ada", "Grace"))
    people.forget(erased_id, "a test")
    write_decision(engine, "finally unknown", ada_id)
    person_ids = {"finally unknown": None, "erased": erased_id, "match": ada_id, "rejected": ada_id}
    for decision_id, person_id in person_ids.items():
        write_decision(engine, decision_id, person_id, final=True)
    decisions.record_review(engine, "rejected", "rejected", "a test")
    assert get_match_face(engine, "match") == b"face"
    decisions.expire_decisions(engine, get_utc_now() - timedelta(90), get_utc_now() - timedelta(7))
    assert [row.id for row in search_decisions(engine, 100, to_review=True)] == ["match"]
    decisions.expire_decisions(engine, get_utc_now() - timedelta(90), get_utc_now())
    for decision_id in person_ids:
        with pytest.raises(NotFoundError):
            get_match_face(engine, decision_id)
    assert len(list_changes(engine)) == 4


def test_confirmation_requires_distinct_reviewers_since_the_last_rejection(engine):
    write_decision(engine, "a", "ada", final=True)
    for verdict, reviewer, expected_state in [
        ("confirmed", "first", "pending"),
        ("confirmed", "first", "pending"),
        ("rejected", "second", "rejected"),
        ("confirmed", "second", "pending"),
        ("confirmed", "first", "confirmed"),
    ]:
        assert decisions.record_review(engine, "a", verdict, reviewer, 2)[1] == expected_state


def test_concurrent_writers_keep_the_hash_chain_valid(engine):
    def write_and_review(number):
        write_decision(engine, str(number % 5), "ada")
        decisions.record_review(engine, str(number % 5), "confirmed", f"Zoë \\{number}")

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(write_and_review, range(40)))
    assert len(audit_log.list_entries(engine, "review")) == 40
    assert list(audit_log.verify_hash_chain(engine)) == []
