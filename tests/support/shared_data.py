"""The real models and faces that tests and benchmarks use."""

import os
import zipfile
from collections import defaultdict
from pathlib import Path

from kithface.datasets.shards import Record, write_dataset

SHARED_DIRECTORY = Path(os.environ.get("KITHFACE_TEST_DATA", Path(__file__).parents[3] / "shared"))
ENCODER_FILE = SHARED_DIRECTORY / "models/sface.onnx"
DETECTOR_FILE = SHARED_DIRECTORY / "models/face_detection_yunet_2023mar.onnx"
LIVENESS_MODEL_FILE = SHARED_DIRECTORY / "models/2.7_80x80_MiniFASNetV2.pth"


def read_people(archive_name):
    """Returns encoded photos by person and file name."""
    people = defaultdict(dict)
    with zipfile.ZipFile(SHARED_DIRECTORY / "data" / archive_name) as archive:
        for key in sorted(archive.namelist()):
            person, _, file = key.partition("/")
            people[person][file] = archive.read(key)
    return dict(people)


def read_cfp_names_in_lfw():
    return (SHARED_DIRECTORY / "data/cfp-also-in-lfw.txt").read_text().split()[::2]


def read_calibration_people():
    """For quantization: the frontal photos of the CFP identities that are not in LFW."""
    also_in_lfw = read_cfp_names_in_lfw()
    return {
        name: {file: image for file, image in photos.items() if "frontal" in file}
        for name, photos in read_people("cfp-aligned.zip").items()
        if name not in also_in_lfw
    }


def write_people_dataset(people, output_directory):
    records = (
        Record(label, f"{person}/{file}", image)
        for label, (person, photos) in enumerate(people.items())
        for file, image in photos.items()
    )
    return write_dataset(output_directory, list(people), records)
