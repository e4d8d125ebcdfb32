"""NUAA's webcam recordings of live and printed faces, and the service's outcomes on them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kithface.vision.decode import decode_photo
from tests.support.cli import enroll, identify
from tests.support.shared_data import read_people
from tests.support.videos import encode_video

FRAMES_PER_PHOTO = 10


class OutcomeCounts(NamedTuple):
    total: int
    named: int
    live: int
    learned: int


def read_recordings(kind):
    """Each recording's ten photos, by (person, recording). `kind` is "live" or "print"."""
    recordings = defaultdict(list)
    for path, photo in read_people("nuaa-webcam.zip")[kind].items():
        person, recording, *_ = path.split("/")
        recordings[person, recording].append(photo)
    return dict(recordings)


def encode_clip(photos):
    images = [decode_photo(photo) for photo in photos]
    return encode_video(np.repeat(images, FRAMES_PER_PHOTO, axis=0))


def enroll_people(api):
    for (person, recording), photos in read_recordings("live").items():
        if recording == "01":
            enroll(api, person, photos[:1]).raise_for_status()


def count_outcomes(api, files):
    """Reverts each gallery update immediately, so that every file queries the same gallery."""
    rows = []
    for content in files:
        results = identify(api, content, learn=True)
        # Some frames also show people in the background.
        primary_result = max(results, key=lambda result: result["box"][3])
        updates = [result for result in results if result["learned"]]
        for update in updates:
            api.delete(f"/people/{update['person']}/learned/{update['id']}").raise_for_status()
        rows.append((1, bool(primary_result["name"]), bool(primary_result["live"]), bool(updates)))
    return OutcomeCounts(*np.sum(rows, axis=0).tolist())
