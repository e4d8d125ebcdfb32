"""Data sets by name. Importing other content under a name adds a revision, and deletes none."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Engine, func, insert, select

from kithface.common.names import normalize_name
from kithface.common.storage_path import StoragePath
from kithface.common.timestamps import get_utc_now
from kithface.datasets.footage import is_footage
from kithface.datasets.shards import Dataset, NamedDataset
from kithface.errors import KithfaceError, NotFoundError
from kithface.store.database import open_database
from kithface.store.tables import datasets
from kithface.workspace import Workspace


@dataclass(frozen=True)
class DatasetSummary:
    name: str
    images: int
    identities: int
    digest: str


@dataclass(frozen=True)
class DatasetRevision:
    name: str
    digest: str
    directory: StoragePath
    created_at: datetime


class DatasetCatalog:
    def __init__(self, workspace: Workspace, engine: Engine | None = None) -> None:
        self._workspace, self._engine = workspace, engine or open_database(workspace)

    def register(self, name: str, dataset: Dataset) -> Dataset:
        """Returns the latest revision, which is the existing one if the content is unchanged."""
        latest = self._find_latest(name)
        if latest and latest.dataset.digest == dataset.digest:
            return latest.dataset
        self._add_revision(latest.name if latest else name, dataset)
        return dataset

    def add_post_erasure_revision(self, name: str) -> None:
        """Adds a revision, if an erasure has changed the latest one's digest."""
        if latest := self._find_latest(name):
            digests = [r.digest for r in self.list_revisions() if r.name == latest.name]
            if latest.dataset.digest != digests[-1]:
                self._add_revision(*latest)

    def get(self, name: str) -> NamedDataset:
        if latest := self._find_latest(name):
            if not latest.dataset.image_count:
                raise KithfaceError(f"Everyone in {latest.name!r} has been forgotten.")
            return latest
        names = ", ".join(repr(summary.name) for summary in self.list_datasets()) or "none yet"
        raise NotFoundError(
            f"There is no data set named {name!r} (there are: {names}). "
            "Add one with `kithface data import`."
        )

    def get_trainable(self, name: str) -> NamedDataset:
        """Training copies faces into a version's exemplars and weights, which never expire."""
        data = self.get(name)
        if is_footage(data):
            raise KithfaceError(
                f"{data.name!r} holds passers-by from `kithface calibrate`, and no model is "
                "trained on those. Import labelled photos with `kithface data import`."
            )
        return data

    def list_datasets(self) -> list[DatasetSummary]:
        """The latest revision of each."""
        latest = select(func.max(datasets.c.revision)).group_by(datasets.c.name_key)
        query = select(*datasets.c["name", "images", "identities", "digest"])
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(datasets.c.revision.in_(latest)))
            return [DatasetSummary(*row) for row in rows]

    def list_revisions(self) -> list[DatasetRevision]:
        """Of all data sets, the oldest first."""
        storage = self._workspace.storage
        with self._engine.connect() as connection:
            return [
                DatasetRevision(row.name, row.digest, storage / row.folder, row.created_at)
                for row in connection.execute(select(datasets).order_by("revision"))
            ]

    def find_datasets_with_identity(self, identity_name: str) -> list[str]:
        """The names of the data sets of which any revision has this identity."""
        key = normalize_name(identity_name)
        names_by_directory = {r.directory: r.name for r in self.list_revisions()}
        return sorted(
            {
                name
                for directory, name in names_by_directory.items()
                if key in map(normalize_name, Dataset.open(directory).read_identities())
            }
        )

    def _add_revision(self, name: str, dataset: Dataset) -> None:
        with self._engine.begin() as connection:
            connection.execute(
                insert(datasets).values(
                    name=name,
                    name_key=normalize_name(name),
                    folder=dataset.location.relative,
                    digest=dataset.digest,
                    images=dataset.image_count,
                    identities=len(dataset.read_identities()),
                    created_at=get_utc_now(),
                )
            )

    def _find_latest(self, name: str) -> NamedDataset | None:
        query = select(datasets).where(datasets.c.name_key == normalize_name(name))
        with self._engine.connect() as connection:
            row = connection.execute(query.order_by(datasets.c.revision.desc())).first()
        if row is None:
            return None
        return NamedDataset(row.name, Dataset.open(self._workspace.storage / row.folder))
