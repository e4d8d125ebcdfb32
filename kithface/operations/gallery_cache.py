"""An in-memory matcher that is kept in sync with the stored gallery, across promotions."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, Engine

from kithface.common.timestamps import get_utc_now
from kithface.config import Config
from kithface.errors import ModelChangedError
from kithface.gallery import Matcher, OperatingPoint, Packed
from kithface.store.backgrounds import (
    ALL_CAMERAS,
    BackgroundEmbeddings,
    list_background_sources,
    read_backgrounds,
)
from kithface.store.database import read_transaction
from kithface.store.gallery_state import GalleryState, read_gallery_state, read_gallery_version
from kithface.store.people import iter_changed_people
from kithface.store.runner_ups import read_runner_up_changes
from kithface.store.serving_model import ServingModel

_UNSTORED_VERSION = -1
"""The version of an overriding background. No stored runner-up score has it."""


class GalleryCache:
    """It syncs before each use, so every committed write is visible on every replica.

    Its attributes are as of the last call to `get_synced_matcher`. Not thread-safe.
    """

    model: ServingModel

    def __init__(
        self,
        engine: Engine,
        config: Config,
        background_overrides: Mapping[str, BackgroundEmbeddings] | None = None,
    ) -> None:
        """An override replaces the stored background of its camera key. An empty one removes it."""
        self._engine, self._config, self._overrides = engine, config, background_overrides or {}
        self.names: dict[str, str] = {}
        self.member_ids: dict[str, str] = {}
        """By person id, as `PackedPerson.member_ids`."""
        self.epoch = self.gallery_version = -1
        self._background_versions: dict[str, int] = {}
        self._sequence_numbers: dict[str | None, int] = {}
        """By camera key, that of the last decision that was passed to the matcher."""
        self._expiries: dict[str, datetime] = {}
        self._next_expiry = datetime.max

    def get_synced_matcher(self, expected_model_version: int | None = None) -> Matcher:
        """Raises ModelChangedError if `expected_model_version` no longer serves."""
        with self._engine.connect() as connection:
            is_stale = read_gallery_version(connection) > self.gallery_version
        if is_stale:
            self._sync()
        if (now := get_utc_now()) >= self._next_expiry:
            for person_id in [key for key, expiry in self._expiries.items() if expiry <= now]:
                self._remove_person(person_id)
            self._next_expiry = min(self._expiries.values(), default=datetime.max)
        if expected_model_version not in (None, self.model.version):
            raise ModelChangedError
        return self._matcher

    def get_serving_model(self) -> ServingModel:
        self.get_synced_matcher()
        return self.model

    def load_runner_ups(self, camera_key: str | None) -> None:
        """Passes the camera's new runner-up scores to the matcher, which must be synced."""
        for change in read_runner_up_changes(
            self._engine,
            camera_key,
            self._sequence_numbers.get(camera_key, 0),
            self.model.version,
            self.get_background_version(camera_key),
        ):
            self._sequence_numbers[camera_key], decision_id, person_id, runner_up = change
            if runner_up:
                self._matcher.add_runner_up(decision_id, person_id, runner_up, camera_key)
            else:
                self._matcher.remove_runner_up(decision_id, camera_key)

    def get_background_version(self, camera_key: str | None) -> int:
        """The gallery version at which the camera's background was stored, or 0 if it has none."""
        versions = self._background_versions | {
            key: _UNSTORED_VERSION if embeddings else 0
            for key, embeddings in self._overrides.items()
        }
        return versions.get(camera_key or ALL_CAMERAS) or versions.get(ALL_CAMERAS, 0)

    def list_calibrated_cameras(self) -> list[str]:
        """The keys of the stored backgrounds, with `ALL_CAMERAS` for the shared one."""
        self.get_synced_matcher()
        return list(self._background_versions)

    def compute_operating_point(self, camera_key: str | None) -> OperatingPoint:
        matcher = self.get_synced_matcher()
        self.load_runner_ups(camera_key)
        return matcher.compute_operating_point(camera_key)

    def _sync(self) -> None:
        # One snapshot, since a promotion between two reads would mix embedding spaces.
        with read_transaction(self._engine) as connection:
            state, sources = read_gallery_state(connection), list_background_sources(connection)
            versions = {source.camera_key: source.gallery_version for source in sources}
            if (state.epoch, versions) != (self.epoch, self._background_versions):
                self._reset_matcher(connection, state)
                self.epoch, self._background_versions = state.epoch, versions
            self._load_changed_people(connection)
            self.gallery_version = state.version

    def _reset_matcher(self, connection: Connection, state: GalleryState) -> None:
        assert state.model is not None
        self.model, self.gallery_version, self._sequence_numbers = state.model, 0, {}
        backgrounds = {
            camera_key: list(embeddings.values())
            for camera_key, embeddings in {
                **read_backgrounds(connection),
                **self._overrides,
            }.items()
            if embeddings
        }
        self._matcher = Matcher(
            backgrounds.pop(ALL_CAMERAS, None),
            self._config.fpir,
            rule=state.rule,
            cameras=backgrounds,
            impostors=self.model.impostors,
        )

    def _load_changed_people(self, connection: Connection) -> None:
        for person in iter_changed_people(connection, self.gallery_version):
            if person.packed is None:
                self._remove_person(person.id)
                continue
            self._matcher.put(person.id, Packed.from_bytes(person.packed))
            self.names[person.id], self.member_ids[person.id] = person.name, person.member_ids
            if person.expires:
                self._expiries[person.id] = person.expires
                self._next_expiry = min(person.expires, self._next_expiry)

    def _remove_person(self, person_id: str) -> None:
        self._matcher.remove(person_id)
        for values_by_id in (self.names, self.member_ids, self._expiries):
            values_by_id.pop(person_id, None)
