"""Sends NUAA's live and printed faces to the service, without and with the liveness model."""

from benchmarks.service_process import run_service
from tests.support.liveness import count_outcomes, encode_clip, enroll_people, read_recordings
from tests.support.shared_data import LIVENESS_MODEL_FILE


def main() -> None:
    files = {}
    for kind in ("live", "print"):
        recordings = read_recordings(kind).values()
        files[f"{kind} frames"] = [photo for photos in recordings for photo in photos]
        files[f"{kind} clips"] = [encode_clip(photos) for photos in recordings]
    with run_service() as (kithface, api):
        enroll_people(api)
        for label in ("print frames", "print clips"):
            print("Without the model:", label, count_outcomes(api, files[label]), flush=True)
        kithface("model", "liveness", LIVENESS_MODEL_FILE)
        for label, contents in files.items():
            print("With the model:", label, count_outcomes(api, contents), flush=True)


if __name__ == "__main__":
    main()
