"""Real galleries and backgrounds, for tests of the in-process API and of the real service."""

from itertools import islice

from tests.support.cli import enroll, identify
from tests.support.dataset_layouts import write_directory
from tests.support.shared_data import read_people

LFW_ENROLLED_COUNT = 10
ORL_ENROLLED_COUNT = 24


def enroll_lfw_people(api, photos):
    """Enrolls the first people in `photos`, each from their first five. Returns their names."""
    names = list(photos)[:LFW_ENROLLED_COUNT]
    for name in names:
        enroll(api, name, photos[name][:5]).raise_for_status()
    return names


def read_orl_photos():
    """Ten grayscale photos for each of 40 people."""
    return [list(files.values()) for files in read_people("orl-photos.zip").values()]


def enroll_orl_people(api, orl_photos):
    """Each from one photo, with their index as the name."""
    for index, images in enumerate(orl_photos[:ORL_ENROLLED_COUNT]):
        enroll(api, str(index), images[:1]).raise_for_status()


def write_lfw_background(directory, person_count):
    """One aligned crop for each person."""
    people = islice(read_people("lfw-aligned.zip").items(), person_count)
    crops = {f"{name}/1.jpg": next(iter(files.values())) for name, files in people}
    return write_directory(directory, crops)


def identify_names(api, image):
    """The names of all matched faces."""
    return {result["name"] for result in identify(api, image)} - {None}
