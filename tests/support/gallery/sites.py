"""Real photo sets as deployment sites, and the protocol that measures their error rates."""

from typing import NamedTuple

import numpy as np

from kithface import Gallery
from kithface.encoders.inference import Embedder
from kithface.gallery.calibrated.background import MIN_BACKGROUND_IDENTITIES
from kithface.vision.align import align_face
from kithface.vision.crops import decode_face
from kithface.vision.decode import decode_photo
from kithface.vision.detect import Detector
from tests.support.gallery.simulated_camera import compute_fpir, enroll_all
from tests.support.shared_data import DETECTOR_FILE, read_cfp_names_in_lfw, read_people

BACKGROUND_TYPES = ("none", "LFW", "same site", "includes enrolled")
LFW_BACKGROUND_SIZE = 1000
MAX_IMPOSTOR_QUERIES = 1000
MAX_TRAFFIC_QUERIES = 8
"""Per identity, in each of two passes."""


class Site(NamedTuple):
    name: str
    identities: list[list[np.ndarray]]
    """Each identity's sequences. The first is the enrollment."""
    enrollable_count: int
    """Only the first `enrollable_count` identities may be enrolled."""
    lfw_background: list[np.ndarray]


class SiteErrorRates(NamedTuple):
    """Before and after the gallery observes traffic."""

    fpir_before: float
    fnir_before: float
    fpir_after: float
    fnir_after: float


def count_background_identities(site: Site, gallery_size: int, background_type: str) -> int:
    if background_type in ("none", "LFW"):
        return 0
    return max(MIN_BACKGROUND_IDENTITIES, (len(site.identities) - gallery_size) // 2)


def measure_split(site: Site, gallery_size: int, background_type: str, seed: int) -> SiteErrorRates:
    rng = np.random.default_rng(seed)

    def shuffle_queries(label):
        sequences = site.identities[label]
        order = 1 + rng.permutation(len(sequences) - 1)
        return [sequences[0], *(sequences[index] for index in order)]

    enrolled_labels = rng.permutation(site.enrollable_count)[:gallery_size]
    other_labels = rng.permutation(np.setdiff1d(np.arange(len(site.identities)), enrolled_labels))
    enrolled = [shuffle_queries(label) for label in enrolled_labels]
    others = [shuffle_queries(label) for label in other_labels]
    background_count = count_background_identities(site, gallery_size, background_type)
    background_identities, impostors = others[:background_count], others[background_count:]
    if background_type == "includes enrolled":
        background_identities += enrolled
    background = [np.vstack(sequences[1:4])[:8] for sequences in background_identities]
    gallery = Gallery(site.lfw_background if background_type == "LFW" else background)
    enroll_all(gallery, [sequences[0] for sequences in enrolled])
    impostor_queries = [query for sequences in impostors for query in sequences[1:]]
    indices = rng.permutation(len(impostor_queries))[:MAX_IMPOSTOR_QUERIES]

    def measure_error_rates():
        is_missed = [
            gallery.identify(query).name != str(label)
            for label, sequences in enumerate(enrolled)
            for query in sequences[-3:]
        ]
        fpir = compute_fpir(gallery, [impostor_queries[index] for index in indices])
        return fpir, np.mean(is_missed)

    rates_before = measure_error_rates()
    for _ in range(2):
        for step in range(MAX_TRAFFIC_QUERIES):
            for sequences in enrolled + impostors[:gallery_size]:
                for query in sequences[1:-3][step : step + 1]:
                    gallery.observe(query)
        gallery.heal()
    return SiteErrorRates(*rates_before, *measure_error_rates())


def embed_identities(embedder: Embedder, crops_by_identity) -> list[list[np.ndarray]]:
    return [list(embedder.embed(crops)) for crops in crops_by_identity]


def read_lfw_background():
    identities = [photos for photos in read_people("lfw-aligned.zip").values() if len(photos) == 1]
    indices = np.random.default_rng(1).permutation(len(identities))[:LFW_BACKGROUND_SIZE]
    return (_decode_crops(identities[index]) for index in indices)


def read_orl():
    detector = Detector(DETECTOR_FILE.read_bytes())
    for photos in read_people("orl-photos.zip").values():
        images = [decode_photo(photo) for photo in photos.values()]
        yield [align_face(image, face) for image in images for face in detector.detect(image)[:1]]


def read_yale():
    """Each identity's first photo has frontal lighting."""
    return map(_decode_crops, read_people("yaleb-aligned.zip").values())


def read_cfp():
    """Excludes the identities that are also in LFW, which was used for tuning."""
    excluded_names = read_cfp_names_in_lfw()
    return (
        _decode_crops(photos)
        for name, photos in read_people("cfp-aligned.zip").items()
        if name not in excluded_names
    )


def _decode_crops(photos):
    return [decode_face(photo) for photo in photos.values()]
