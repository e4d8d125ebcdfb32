from itertools import count

import pytest

from kithface.common.storage_path import StoragePath
from kithface.datasets.importer import import_dataset
from kithface.datasets.synthetic.faces import draw_face
from kithface.vision.crops import encode_face


@pytest.fixture(scope="session")
def face_files():
    """Two aligned faces for each of three people, by path, sorted by name."""
    return {
        f"{name}/{photo}.jpg": encode_face(draw_face(person, photo))
        for person, name in enumerate(["Ada L", "Zoë", "李明"])
        for photo in range(2)
    }


@pytest.fixture
def run_import(tmp_path):
    counter = count()

    def run_import(source, detector=None, **options):
        output_directory = StoragePath(str(tmp_path), f"stored/{next(counter)}")
        return import_dataset(source, output_directory, detector=detector, **options)

    return run_import
