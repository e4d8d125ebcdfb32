"""Renders synthetic faces, so that the demo and the tests need no photo of a real person."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.vision import FACE_SIZE
from kithface.vision.crops import TEMPLATE, Image, to_uint8

type Color = NDArray[np.float64]

_SUBPIXEL_BITS = 4
_ARC = 1 - np.linspace(-1, 1, 9)[:, None] ** 2
_CENTER_X = 56.0
_WHITE = np.array([238.0, 236.0, 230.0])
_BLACK = np.array([22.0, 18.0, 18.0])


def draw_face(person: int, photo: int, seed: int = 0) -> Image:
    """An aligned face. `person` seeds the identity; `photo` the pose, lighting and expression."""
    identity_rng = np.random.default_rng([seed, person, 0])
    photo_rng = np.random.default_rng([seed, person, 1, photo])
    renderer = _FaceRenderer(identity_rng, photo_rng)
    renderer.draw_head()
    renderer.draw_marks()
    renderer.draw_eyes()
    renderer.draw_nose()
    renderer.draw_mouth()
    return _apply_pose_and_lighting(renderer.canvas, photo_rng)


class _FaceRenderer:
    """The number of samples from `identity_rng` must not depend on `photo_rng`.

    Otherwise two photos of one person would have different traits.
    """

    def __init__(self, identity_rng: np.random.Generator, photo_rng: np.random.Generator) -> None:
        self.sample_trait = identity_rng.uniform
        self.sample_variation = photo_rng.uniform
        background = photo_rng.integers(40, 216, (2, 2, 3), np.uint8)
        self.canvas = np.asarray(cv2.resize(background, (FACE_SIZE, FACE_SIZE)), np.uint8)
        tone = self.sample_trait(0, 1)
        self.skin_color = (1 - tone) * np.array([235, 200, 175]) + tone * np.array([125, 85, 60])
        self.skin_color += self.sample_trait(-10, 10, 3)
        self.hair_color = self.sample_trait(20, 190) * np.array(
            [1, self.sample_trait(0.6, 0.95), self.sample_trait(0.3, 0.8)]
        )
        self.yaw_offset = self.sample_variation(-2, 2)

    def draw_head(self) -> None:
        width, chin = self.sample_trait(36, 47), self.sample_trait(104, 116)
        jaw, hairline = self.sample_trait(0.62, 0.95), self.sample_trait(14, 32)
        center_x = _CENTER_X - self.yaw_offset
        self._draw_ellipse(center_x, 124, 60, 20, self.sample_variation(30, 220, 3))
        length = self.sample_trait(42, 75) + self.sample_variation(-5, 5)
        self._draw_ellipse(
            center_x, length - 6, width + self.sample_trait(3, 11), length, self.hair_color
        )
        ear = self.sample_trait(7, 12)
        for side in (-1, 1):
            self._draw_ellipse(center_x + side * width, 62, 4.5, ear, 0.9 * self.skin_color)
        self._draw_ellipse(center_x, 56, width, 46, self.skin_color)
        self._draw_ellipse(center_x, 80, width * jaw, chin - 80, self.skin_color)
        if self.sample_trait(0, 1) < 0.25:
            beard = self.skin_color + self.sample_trait(0.3, 0.8) * (
                self.hair_color - self.skin_color
            )
            self._draw_ellipse(center_x, 96, width * jaw * 0.8, chin - 96, beard)
        parting = self.sample_trait(-18, 18) + self.sample_variation(-3, 3)
        tilt = self.sample_trait(-18, 18) + self.sample_variation(-3, 3)
        self._draw_ellipse(
            center_x + parting,
            6,
            width,
            hairline - 6 + self.sample_variation(-2, 2),
            self.hair_color,
            tilt,
        )

    def draw_marks(self) -> None:
        """Moles and wrinkles: the fine detail that a low-resolution camera loses."""
        for x, y, radius in self.sample_trait(
            (28, 58, 0.8), (84, 90, 2.2), (int(self.sample_trait(0, 6)), 3)
        ):
            self._draw_ellipse(x, y, radius, radius, 0.5 * self.skin_color)
        for row in range(int(self.sample_trait(0, 3))):
            self._draw_arc((42, 35 - 4 * row), (70, 35 - 4 * row), -1.5, 0.75 * self.skin_color, 1)

    def draw_eyes(self) -> None:
        width, slant = self.sample_trait(6, 10), self.sample_trait(-12, 12)
        height = self.sample_trait(2.8, 5.5) * self.sample_variation(0.8, 1.1)
        iris, gaze = self.sample_trait(25, 150, 3), self.sample_variation(-1.5, 1.5)
        brow_y = self.sample_trait(8, 14) + self.sample_variation(-1, 1.5)
        brow_length, brow_slope, brow_arch = self.sample_trait((6, -2.5, -4), (12, 2.5, 0))
        brow_weight = int(self.sample_trait(1, 5))
        rim = self.sample_trait(0, 160, 3) if self.sample_trait(0, 1) < 0.3 else None
        lens_height = self.sample_trait(7, 12)
        for side, (x, y) in zip((-1, 1), TEMPLATE[:2], strict=True):
            self._draw_ellipse(
                x, y - 0.7, width + 0.8, height + 0.8, 0.45 * self.skin_color, side * slant
            )
            self._draw_ellipse(x, y, width, height, _WHITE, side * slant)
            self._draw_ellipse(x + gaze, y, 3.6, min(3.6, height), iris)
            self._draw_ellipse(x + gaze, y, 1.2, 1.2, _BLACK)
            inner = (x - side * brow_length, y - brow_y - brow_slope)
            outer = (x + side * brow_length, y - brow_y + brow_slope)
            self._draw_arc(inner, outer, brow_arch, 0.7 * self.hair_color, brow_weight)
            if rim is not None:
                self._draw_ellipse(x, y, 14, lens_height, rim, thickness=1)
        if rim is not None:
            self._draw_arc((52, 50), (60, 50), -1, rim, 1)

    def draw_nose(self) -> None:
        x, y = TEMPLATE[2] + (self.yaw_offset, 0)
        width, bridge, shade = self.sample_trait((4, 1.5, 0.76), (10, 4.5, 0.92))
        self._draw_ellipse(
            x - self.yaw_offset / 2, y - 8, bridge, 11, (shade + 0.05) * self.skin_color
        )
        self._draw_ellipse(x, y, width, self.sample_trait(3, 5.5), shade * self.skin_color)
        for side in (-1, 1):
            self._draw_ellipse(x + side * width * 0.55, y + 2, 1.6, 1.1, 0.4 * self.skin_color)

    def draw_mouth(self) -> None:
        stretch = (self.sample_trait(-2, 2) + self.sample_variation(-1, 1), 0)
        left, right = TEMPLATE[3] - stretch, TEMPLATE[4] + stretch
        lips = self.skin_color * self.sample_trait((0.7, 0.4, 0.45), (1, 0.7, 0.8))
        smile = self.sample_trait(-1, 2) + self.sample_variation(-2, 3)
        if self.sample_trait(0, 1) < 0.2:
            self._draw_arc(
                left - (0, 7), right - (0, 7), -3, self.hair_color, int(self.sample_trait(2, 6))
            )
        self._draw_arc(left, right, smile, lips, int(self.sample_trait(3, 9)))
        self._draw_arc(left, right, smile, _WHITE if smile > 3 else 0.4 * lips, 1)

    def _draw_ellipse(
        self,
        x: float,
        y: float,
        half_width: float,
        half_height: float,
        color: Color,
        degrees: float = 0,
        thickness: int = cv2.FILLED,
    ) -> None:
        box = ((x, y), (2 * half_width, 2 * half_height), degrees)
        cv2.ellipse(self.canvas, box, color.tolist(), thickness, cv2.LINE_AA)

    def _draw_arc(
        self, start: ArrayLike, end: ArrayLike, sag: float, color: Color, thickness: int
    ) -> None:
        points = np.linspace(np.asarray(start), np.asarray(end), len(_ARC)) + _ARC * (0, sag)
        fixed_point = (points * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(
            self.canvas,
            [fixed_point],
            False,
            color.tolist(),
            thickness,
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )


def _apply_pose_and_lighting(canvas: Image, photo_rng: np.random.Generator) -> Image:
    pose = cv2.getRotationMatrix2D(
        (_CENTER_X, 70), photo_rng.uniform(-4, 4), photo_rng.uniform(0.96, 1.04)
    )
    pose[:, 2] = pose[:, 2] + photo_rng.uniform(-1.5, 1.5, 2)
    warped = cv2.warpAffine(canvas, pose, (FACE_SIZE, FACE_SIZE), borderMode=cv2.BORDER_REPLICATE)
    gradient_x, gradient_y = photo_rng.uniform(-0.15, 0.15, 2)
    corners = 1 + gradient_x * np.array([-1, 1]) + gradient_y * np.array([[-1], [1]])
    tint = photo_rng.uniform(0.85, 1.12) * photo_rng.uniform(0.95, 1.05, 3)
    light = cv2.resize((corners[..., None] * tint).astype(np.float32), (FACE_SIZE, FACE_SIZE))
    return to_uint8(np.multiply(warped, light, dtype=np.float32))
