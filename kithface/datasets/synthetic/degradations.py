"""Simulated cameras, which turn any set of aligned faces into a new domain."""

import numpy as np

from kithface.vision import FACE_SIZE
from kithface.vision.crops import Image, resize_image, to_uint8

SENSOR_NOISE_STD = 4.0
"""In intensity levels out of 255."""


def simulate_low_resolution(face: Image, rng: np.random.Generator) -> Image:
    """A distant camera: the face covers 14 to 21 noisy pixels."""
    side = int(rng.integers(14, 22))
    downscaled = resize_image(face, side, side)
    noisy = to_uint8(downscaled + rng.normal(0, SENSOR_NOISE_STD, downscaled.shape))
    return resize_image(noisy, FACE_SIZE, FACE_SIZE)


def simulate_low_light(face: Image, rng: np.random.Generator) -> Image:
    """A camera at night: low intensity, a horizontal gradient, and low saturation."""
    gray = face @ np.array([0.299, 0.587, 0.114], np.float32)
    desaturated = 0.75 * gray[..., None] + face * np.float32(0.25)
    falloff = 1 + rng.uniform(-0.4, 0.4) * np.linspace(-1, 1, FACE_SIZE, dtype=np.float32)
    darkened = desaturated * (rng.uniform(0.25, 0.45) * falloff)[:, None]
    return to_uint8(darkened + SENSOR_NOISE_STD * rng.standard_normal(face.shape, np.float32))
