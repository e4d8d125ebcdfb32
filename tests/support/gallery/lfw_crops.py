"""Disjoint sets of aligned LFW faces, and images that must never cause an update."""

import io

import numpy as np
from PIL import Image, ImageFilter

from tests.support.shared_data import read_people


def choose_crops() -> dict[str, list[list[np.ndarray]]]:
    """Return sets of identities × photos. Only "tuning" and "background" were used for tuning."""
    lfw = {name: list(photos.values()) for name, photos in read_people("lfw-aligned.zip").items()}
    known = sorted(read_people("lfw-photos.zip"))
    frequent = [name for name in sorted(lfw) if len(lfw[name]) >= 8 and name not in known]
    rare = [name for name in sorted(lfw) if len(lfw[name]) < 8]
    rng = np.random.default_rng(0)
    rng.shuffle(frequent)
    rng.shuffle(rare)
    return {
        "tuning": [[_decode_crop(photo) for photo in lfw[name][:8]] for name in frequent[:40]],
        "known": [[_decode_crop(photo) for photo in lfw[name][:8]] for name in known],
        "background": [[_decode_crop(lfw[name][0])] for name in rare[:300]],
        "strangers": [[_decode_crop(lfw[name][0])] for name in rare[300:800]],
        "blur of 3 px": [[_decode_crop(lfw[name][7], 3)] for name in known[:20]],
        "blur of 6 px": [[_decode_crop(lfw[name][7], 6)] for name in known[:20]],
        "non-faces": [[_generate_noise_image(rng)] for _ in range(40)],
    }


def _decode_crop(photo: bytes, blur_radius: int = 0) -> np.ndarray:
    image = Image.open(io.BytesIO(photo)).convert("RGB")
    return np.asarray(image.filter(ImageFilter.GaussianBlur(blur_radius)))


def _generate_noise_image(rng) -> np.ndarray:
    """Uniform noise at a random resolution from 1 × 1 to 112 × 112."""
    size = rng.choice([1, 2, 4, 8, 28, 112])
    noise = Image.fromarray(rng.integers(256, size=(size, size, 3), dtype=np.uint8))
    return np.asarray(noise.resize((112, 112)))
