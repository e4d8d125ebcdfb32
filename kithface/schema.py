"""The bodies of the HTTP API."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from kithface.common.roles import Role
from kithface.common.threshold_sources import ThresholdSource

FIRST_CURSOR = "start"
LIVE_SCORE = 0.5
"""A face is live if its liveness is above this."""

Verdict = Literal["confirmed", "rejected"]
Review = Verdict | Literal["pending"]
"""A pending match has one of the two confirmations that it needs."""
Box = tuple[float, float, float, float]
Time = Annotated[datetime, AfterValidator(lambda stored: stored.replace(tzinfo=UTC))]


class Answer(BaseModel):
    id: str = Field(description="The decision's id.")
    name: str | None = Field(description="Null means unknown.")
    person: str | None = Field(description="The id that enrolling returned.")
    score: float
    threshold: float
    model: int


class Liveness(BaseModel):
    liveness: float | None = Field(
        default=None, description="From 0 to 1, pooled over a tracklet. Only matches are checked."
    )
    live: bool | None = Field(
        default=None, description="Null without a model, or for a face outside its range."
    )


class Result(Liveness, Answer):
    calibrated: bool = Field(description="Whether a background contributed to the threshold.")
    box: Box | None = Field(description="x, y, width and height.")
    path: list[tuple[float, Box]] = Field(
        description="In a video, each sampled frame's time and box."
    )
    learned: bool


class _Record(Answer):
    camera: str | None
    first_seen: Time
    last_seen: Time
    final: bool = Field(description="False while the person is in view, and the name may change.")
    review: Review | None
    changed: int = Field(description="The sequence number of its last change, over all decisions.")


class Stored(Liveness, _Record):
    """The liveness fields come last, so that a CSV export's earlier columns keep their indexes."""


class DecisionList(BaseModel):
    decisions: list[Stored]
    next_cursor: str | None = Field(
        default=None, description="With `cursor`, that of the next page. Null on the last page."
    )


class Identification(BaseModel):
    results: list[Result]


class Threshold(BaseModel):
    threshold: float | None = Field(
        default=None, description="For an average query. Each decision has its own."
    )
    threshold_source: ThresholdSource | None = Field(
        default=None, description="The evidence that sets it."
    )
    estimated_fpir: float | None = Field(
        default=None, description="Null while there is too little evidence for an estimate."
    )


class CameraThreshold(Threshold):
    camera: str | None = Field(description="Null stands for queries that name no camera.")


class ThresholdList(BaseModel):
    thresholds: list[CameraThreshold]


class Enrolment(BaseModel):
    id: str
    name: str
    photos: int


class Listed(BaseModel):
    id: str
    name: str


class PeopleList(BaseModel):
    people: list[Listed]
    total: int = Field(description="How many match the search.")


class EnrolmentRecord(BaseModel):
    at: Time
    by: str
    basis: str | None
    faces: int


class Lesson(BaseModel):
    id: str = Field(description="The decision from which it was learned.")
    camera: str | None
    first_seen: Time
    score: float
    faces: list[int]


class Profile(Listed):
    expires: Time | None
    enrolments: list[EnrolmentRecord]
    faces: list[int] = Field(description="The numbers of the enrolled faces.")
    learned: list[Lesson]


class Judgement(BaseModel):
    verdict: Verdict


class Reviewed(BaseModel):
    id: str
    verdict: Review
    undone: bool = Field(description="Whether an update from this decision was reverted.")


class Dropped(BaseModel):
    dropped: list[str] = Field(description="The decisions whose updates were removed.")


class Status(BaseModel):
    model: int
    people: int
    reviewers: int = Field(description="How many must confirm a match.")
    caller: str = Field(description="The name of the request's token.")
    role: Role


class LogEntry(BaseModel):
    number: int
    event: str
    subject: str
    entry: dict[str, Any]
    hash: str


class Log(BaseModel):
    entries: list[LogEntry]


class Version(BaseModel):
    version: int
    champion: bool
    method: str
    parent: int | None
    passed: bool | None = Field(description="The gate's result. Null without a parent.")
    space: str
    created_at: datetime


class VersionList(BaseModel):
    models: list[Version]
    mlflow_url: str = Field(description="The registered model's page.")


class Promotion(BaseModel):
    reason: str | None = Field(default=None, description="Needed unless it passed the gate.")


class Promoted(BaseModel):
    version: int


class Run(BaseModel):
    name: str
    flow: str
    state: str
    message: str | None
    started: datetime | None
    url: str = Field(description="Its page in Prefect.")


class RunList(BaseModel):
    runs: list[Run]
    prefect_url: str
