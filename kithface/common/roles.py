"""Token roles. They are separate from the schema so that commands start without pydantic."""

from typing import Literal

Role = Literal["camera", "operator", "auditor", "admin"]
