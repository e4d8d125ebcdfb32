"""Extracts the faces of passers-by from footage, to calibrate on."""

from pathlib import Path

from kithface.common.progress import ProgressCallback
from kithface.datasets.footage import format_passer_by_name
from kithface.errors import KithfaceError
from kithface.gallery import Matcher
from kithface.video.clips import extract_tracklets
from kithface.video.tracking.tracklet_builder import TrackletBuilder


def extract_passers_by(
    clip_file: Path,
    builder: TrackletBuilder,
    matcher: Matcher,
    output_directory: Path,
    progress: ProgressCallback,
) -> int:
    """Writes a directory of crops for each person, and returns their count.

    People enrolled in `matcher` are omitted, since `forget` would not reach their crops there.
    """
    with clip_file.open("rb") as file:
        clip = extract_tracklets(file, builder, progress)
    if not (tracklets := [tracklet for tracklet in clip.tracklets if tracklet.is_confirmed]):
        raise KithfaceError(f"No face was found in {clip_file}.")
    unenrolled = [t for t in tracklets if matcher.duplicate(t.embeddings) is None]
    for person_index, tracklet in enumerate(unenrolled):
        (person_directory := output_directory / format_passer_by_name(person_index)).mkdir()
        for crop_index, crop in enumerate(tracklet.encode_crops()):
            (person_directory / f"{crop_index}.jpg").write_bytes(crop)
    return len(unenrolled)
