"""The sources of a threshold. The API schema imports this module, so it must not import NumPy."""

from typing import Literal

ThresholdSource = Literal["assumed", "enrolled", "traffic", "background", "paper"]
