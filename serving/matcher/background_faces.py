"""Finds an enrolled person's own faces in the backgrounds' data sets, for their export."""

import asyncio
from collections.abc import Iterator
from heapq import nlargest

import numpy as np

from kithface.common.arrays import Embeddings, compute_centroid
from kithface.datasets.shards import Dataset
from kithface.operations.background_embeddings import sample_background_indices
from kithface.operations.person_export import BackgroundFaces
from kithface.store.backgrounds import list_background_sources, read_backgrounds
from kithface.store.catalog import DatasetCatalog
from kithface.store.people import Person, PersonRepository
from kithface.vision.crops import decode_face
from serving.matcher.dependencies import ApiDependencies
from serving.matcher.model_retry import retry_on_model_change

_CANDIDATE_COUNT = 20


@retry_on_model_change
async def find_background_faces(
    dependencies: ApiDependencies, person_id: str
) -> list[BackgroundFaces]:
    """Matches by face and not by name: a namesake is someone else, and footage has no names."""
    cache, faces = dependencies.gallery_cache, []
    model = cache.get_serving_model()
    person = await asyncio.to_thread(PersonRepository(dependencies.engine).get, person_id)
    sources = await asyncio.to_thread(list, _read_sources(dependencies))
    for dataset_name, dataset, sequences in sources:
        cache.get_synced_matcher(model.version)  # all embeddings must be in one space
        # A background has no embeddings for those who were enrolled when it was stored.
        unembedded = await asyncio.to_thread(_read_other_images, dataset, set(sequences))
        for name, images in unembedded.items():
            crops = [decode_face(image) for image in images]
            sequences[name] = await dependencies.encoder.embed(model, crops)
        for name in _select_candidates(sequences, person):
            if cache.get_synced_matcher(model.version).duplicate(sequences[name]) == person.id:
                images = await asyncio.to_thread(_read_images, dataset, name)
                faces.append(BackgroundFaces(dataset_name, images))
    return faces


def _select_candidates(sequences: dict[str, Embeddings], person: Person) -> list[str]:
    """The names closest to `person`. Each costs a search of the whole gallery."""
    if person.ensemble is None:
        return []
    centroid = compute_centroid(person.ensemble.labelled.frames)
    return nlargest(
        _CANDIDATE_COUNT, sequences, lambda name: compute_centroid(sequences[name]) @ centroid
    )


def _read_sources(
    dependencies: ApiDependencies,
) -> Iterator[tuple[str, Dataset, dict[str, Embeddings]]]:
    """For each data set in use as a background: its name, itself, and its stored embeddings."""
    workspace, engine = dependencies.workspace, dependencies.engine
    revisions = {
        r.directory.relative: r for r in DatasetCatalog(workspace, engine).list_revisions()
    }
    with engine.connect() as connection:
        for directory in sorted({s.dataset_directory for s in list_background_sources(connection)}):
            backgrounds = read_backgrounds(connection, directory).values()
            sequences = {name: frames for people in backgrounds for name, frames in people.items()}
            revision = revisions[directory]
            yield revision.name, Dataset.open(revision.directory), sequences


def _read_other_images(dataset: Dataset, excluded_names: set[str]) -> dict[str, list[bytes]]:
    if not (names := dataset.read_identities()):
        return {}
    labels = dataset.read_labels()
    indices = sample_background_indices(labels, len(names))
    is_included = np.array([name not in excluded_names for name in names])
    images: dict[str, list[bytes]] = {}
    for record in dataset.read_records_at(indices[is_included[labels[indices]]]):
        images.setdefault(names[record.label], []).append(record.image)
    return images


def _read_images(dataset: Dataset, name: str) -> list[bytes]:
    indices = np.flatnonzero(dataset.read_labels() == dataset.read_identities().index(name))
    return [record.image for record in dataset.read_records_at(indices)]
