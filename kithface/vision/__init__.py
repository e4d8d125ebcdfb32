"""From bytes to aligned faces: decode, detect, align."""

FACE_SIZE = 112
"""The side of an aligned face, in pixels."""
