from datetime import timedelta

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, update

from kithface.common.timestamps import get_utc_now
from kithface.errors import ConflictError, KithfaceError, NotFoundError
from kithface.gallery import Context, Decision, enroll
from kithface.store import decisions, tables
from kithface.store.database import open_database
from kithface.store.people import EnrollmentMetadata, PersonRepository
from kithface.store.person_records import read_profile
from serving.actors.identity_writer import IdentityWriterActor

FRAMES = np.random.default_rng(0).normal(size=(3, 128)).astype(np.float32)
ENSEMBLE = enroll(None, FRAMES, Context())


@pytest.fixture
def people(engine):
    return PersonRepository(engine)


def test_migrations_produce_the_declared_schema(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_unknown_schema_revision_is_rejected(workspace, engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(KithfaceError, match="newer Kithface"):
        open_database(workspace)


def test_save_rejects_a_stale_revision_or_epoch(people, engine):
    stale = people.reserve("Ada")
    people.save(stale, ENSEMBLE, 0, [b"first"])
    with pytest.raises(ConflictError, match="modified concurrently"):
        people.save(stale, ENSEMBLE, 0, [b"second"])
    with engine.begin() as connection:
        connection.execute(update(tables.gallery).values(epoch=1))
    with pytest.raises(ConflictError, match="model changed"):
        people.save(people.get(stale.id), ENSEMBLE, 0, [b"third"])
    with engine.connect() as connection:
        assert connection.scalars(select(tables.crops.c.image)).all() == [b"first"]


def test_late_write_does_not_recreate_a_forgotten_person(people):
    people.save(people.reserve("Ada"), ENSEMBLE, 0)
    ada = people.find_by_name("ADA")
    people.forget(ada.id, "a test")
    with pytest.raises(ConflictError):
        people.save(ada, ENSEMBLE, 0)
    with pytest.raises(NotFoundError):
        people.get(ada.id)
    assert people.reserve("Ada").id != ada.id


def test_update_from_an_already_rejected_match_is_not_applied(workspace, people, engine):
    ada, now = people.reserve("Ada"), get_utc_now()
    people.save(ada, ENSEMBLE, 0)
    write = decisions.DecisionWrite(
        id="match", decision=Decision(ada.id, 0.9, 0.5, True), first_seen=now, last_seen=now
    )
    decisions.record_decisions(engine, [write], 1, None)
    decisions.record_review(engine, write.id, "rejected", "a test")
    writer = IdentityWriterActor(workspace)
    assert not writer.learn(ada.id, 0, FRAMES[:1], [b"face"], Context(), write.id)
    assert people.get(ada.id).ensemble.decisions == ()


def test_enrollment_is_idempotent(workspace, people, engine):
    ada, writer = people.reserve("Ada"), IdentityWriterActor(workspace)
    metadata = EnrollmentMetadata("a test", "consent")
    for _ in range(2):
        writer.enroll(ada.id, 0, FRAMES, [b"face"], Context(), metadata)
    profile = read_profile(engine, people.get(ada.id))
    assert [record.basis for record in profile.enrolments] == ["consent"]
    assert len(profile.faces) == 1


def test_enrollment_without_an_expiry_keeps_the_previous_expiry(people):
    ada = people.reserve("Ada")
    assert ada.expires  # or an interrupted enrollment would reserve the name permanently
    soon, later = get_utc_now() + timedelta(1), get_utc_now() + timedelta(2)
    for requested, expected in [(None, None), (soon, soon), (None, soon), (later, later)]:
        metadata = EnrollmentMetadata("a test", expires=requested)
        people.enroll(people.get(ada.id), ENSEMBLE, 0, [], metadata)
        assert people.get(ada.id).expires == expected
