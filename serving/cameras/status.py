"""A camera's health, as its actor reports it, and its status, as the API returns it."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from kithface.common.urls import redact_url
from kithface.schema import Threshold
from kithface.store.cameras import Camera


class CameraHealth(BaseModel):
    """Counters start at zero when the camera's process starts."""

    state: Literal["stopped", "starting", "connecting", "live", "ended"]
    error: str | None = None
    frames: int = 0
    dropped: int = Field(default=0, description="Frames dropped to bound the lag.")
    reconnects: int = 0
    lag: float = Field(
        default=0, description="The recent maximum of seconds from a frame's arrival to its result."
    )
    decisions: int = Field(default=0, description="Final decisions.")
    unknowns: int = 0
    first_answers: int = 0
    latency: float = Field(
        default=0,
        description="Seconds from first detection to first decision, summed over `first_answers`.",
    )


class CameraStatus(Threshold, CameraHealth):
    name: str
    url: str = Field(description="Without its credentials and query parameters.")
    learn: bool
    require_live: bool = False

    @classmethod
    def from_camera(cls, camera: Camera, health: CameraHealth) -> Self:
        return cls(
            name=camera.name,
            url=redact_url(camera.address),
            learn=camera.learn,
            require_live=camera.require_live,
            state="ended" if camera.ended else health.state,
            **health.model_dump(exclude={"state"}),
        )


class CameraList(BaseModel):
    cameras: list[CameraStatus]
