from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from kithface.common.progress import ignore_progress
from kithface.common.timestamps import get_utc_now
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.inference import Embedder
from kithface.errors import ModelChangedError
from kithface.gallery import Context, Decision, enroll
from kithface.operations.gallery_cache import GalleryCache
from kithface.operations.gallery_rebuild import GalleryRebuilder
from kithface.store import decisions
from kithface.store.decision_queries import search_decisions
from kithface.store.people import EnrollmentMetadata, PersonRepository
from kithface.store.serving_model import ServingModel
from kithface.vision.crops import encode_face
from serving.actors.identity_writer import IdentityWriterActor
from tests.support.synthetic_data import create_tiny_encoder

FACES = [[encode_face(draw_face(person, photo)) for photo in range(2)] for person in range(8)]


class GalleryFixture:
    """Six people who are enrolled under model version 1, through a writer actor."""

    def __init__(self, workspace, engine):
        self._workspace, self._engine = workspace, engine
        self.people, self.writer = PersonRepository(engine), IdentityWriterActor(workspace)
        self.create_rebuilder(1).swap()
        self.person_ids = [self.enroll_person(index) for index in range(6)]

    def create_rebuilder(self, version, rule="calibrated"):
        encoder, file = create_tiny_encoder(version), self._workspace.storage / f"{version}.onnx"
        file.write_bytes(encoder.onnx)
        model = ServingModel(version, encoder.space, file.relative)
        return GalleryRebuilder(self._engine, self._workspace.storage, model, rule)

    def create_cache(self):
        return GalleryCache(self._engine, self._workspace.config)

    def enroll_person(self, index):
        person_id, metadata = self.people.reserve(f"person {index}").id, EnrollmentMetadata("test")
        self.writer.enroll(person_id, 1, embed_faces(1, index), FACES[index], Context(), metadata)
        return person_id

    def apply_update(self, index, decision_id):
        faces = [encode_face(255 - draw_face(7, 0))]
        frames = np.random.default_rng(0).normal(size=(1, 64))
        assert self.writer.learn(self.person_ids[index], 1, frames, faces, Context(), decision_id)

    def serialize_ensembles(self):
        return [person.ensemble.to_bytes() for person in self.people.iter_enrolled()]


@cache
def create_embedder(version):
    return Embedder(create_tiny_encoder(version))


def embed_faces(version, person_index):
    return create_embedder(version).embed_encoded_images(FACES[person_index])


@pytest.fixture
def gallery(workspace, engine):
    return GalleryFixture(workspace, engine)


@pytest.mark.parametrize("rule", ["calibrated", "paper"])
def test_swap_includes_writes_made_during_the_rebuild(gallery, rule):
    gallery_cache, rebuilder = gallery.create_cache(), gallery.create_rebuilder(2, rule)
    updated_id, erased_id = gallery.person_ids[:2]
    rebuilder.prebuild_gallery(ignore_progress)
    added_id = gallery.enroll_person(6)
    gallery.apply_update(0, "update")
    gallery.writer.forget(erased_id, "a test")
    assert len(gallery_cache.get_synced_matcher(1)) == 6
    rebuilder.swap()

    assert added_id in gallery_cache.get_synced_matcher(2)
    assert erased_id not in gallery_cache.get_synced_matcher(2)
    assert gallery_cache.member_ids[updated_id] == "update"
    ensemble = gallery.people.get(added_id).ensemble
    expected = enroll(None, embed_faces(2, 6), Context())
    np.testing.assert_allclose(ensemble.labelled.frames, expected.labelled.frames, atol=1e-5)
    negative_ids = {
        person_id
        for person in gallery.people.iter_enrolled()
        for person_id in person.ensemble.labelled.lenders
    }
    assert bool(negative_ids) == (rule == "paper")
    assert erased_id not in negative_ids
    with pytest.raises(ModelChangedError):
        gallery_cache.get_synced_matcher(1)
    with pytest.raises(ModelChangedError):
        gallery.enroll_person(7)


def test_swap_that_fails_at_its_last_write_changes_nothing(gallery):
    expected = gallery.serialize_ensembles()
    with pytest.raises(TypeError, match="not JSON serializable"):
        gallery.create_rebuilder(2).swap(reason=object())
    assert gallery.serialize_ensembles() == expected
    assert len(gallery.create_cache().get_synced_matcher(1)) == 6


def test_expire_decisions_returns_the_updates_of_expired_decisions(gallery, engine):
    for index, (decision_id, age_days) in enumerate({"old": 100, "recent": 1}.items()):
        seen_at = get_utc_now() - timedelta(age_days)
        write = decisions.DecisionWrite(
            id=decision_id,
            decision=Decision(gallery.person_ids[index], 0.9, 0.5, True),
            first_seen=seen_at,
            last_seen=seen_at,
        )
        decisions.record_decisions(engine, [write], 1, None)
        gallery.apply_update(index, decision_id)
    update_ids = decisions.expire_decisions(engine, get_utc_now() - timedelta(90), get_utc_now())
    assert update_ids == {gallery.person_ids[0]: {"old"}}
    assert [row.id for row in search_decisions(engine, 10)] == ["recent"]
