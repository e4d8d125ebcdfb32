"""The demo's faces, written out as the directories that a user would bring."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kithface.datasets.readers.directory import list_photos
from kithface.datasets.shards import Dataset
from kithface.datasets.synthetic.degradations import simulate_low_resolution
from kithface.datasets.synthetic.faces import draw_face
from kithface.vision.crops import Image, decode_face, encode_face


@dataclass(frozen=True)
class EvaluationSplit:
    """People whom no model was trained on."""

    enrolled: dict[str, list[Path]]
    probes: list[tuple[str, Path]]
    """Other photos of the enrolled, and photos of the others, each with its person's name."""
    aligned: bool

    @classmethod
    def from_people(cls, people: dict[str, list[Path]], aligned: bool) -> EvaluationSplit:
        """Enrols half of the people, each from half of their photos."""
        enrolled = {name: people[name][: len(people[name]) // 2] for name in list(people)[::2]}
        probes = [
            (name, photo) for name, photos in people.items() for photo in photos[len(photos) // 2 :]
        ]
        return cls(enrolled, probes, aligned)


def write_synthetic_faces(
    directory: Path,
    people: range,
    photos: int,
    camera: Callable[[Image, np.random.Generator], Image] = lambda face, _: face,
) -> dict[str, list[Path]]:
    rng = np.random.default_rng(people.start)
    return {
        f"drawn-{person}": _write_images(
            directory / f"drawn-{person}",
            (encode_face(camera(draw_face(person, photo), rng)) for photo in range(photos)),
        )
        for person in people
    }


def write_low_resolution_copies(dataset: Dataset, directory: Path) -> None:
    """What a simulated low-resolution camera sees of the same people: two copies of each photo."""
    rng, names = np.random.default_rng(0), dataset.read_identities()
    for index, record in enumerate(dataset.read_records()):
        face = decode_face(record.image)
        copies = (encode_face(simulate_low_resolution(face, rng)) for _ in range(2))
        _write_images(directory / names[record.label], copies, f"{index}-")


def copy_photos(source: Path, keys: set[str], directory: Path) -> dict[str, list[Path]]:
    people: dict[str, list[Path]] = {}
    for index, photo in enumerate(list_photos(source)):
        if photo.key in keys:
            people.setdefault(photo.identity, []).extend(
                _write_images(directory, [photo.read()], f"{index}-")
            )
    return people


def _write_images(directory: Path, images: Iterable[bytes], prefix: str = "") -> list[Path]:
    directory.mkdir(parents=True, exist_ok=True)
    files = []
    for number, image in enumerate(images):
        files.append(directory / f"{prefix}{number}.jpg")
        files[-1].write_bytes(image)
    return files
