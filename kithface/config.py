"""Settings, each read from the environment variable `KITHFACE_<NAME>`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from kithface.errors import KithfaceError


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KITHFACE_", env_ignore_empty=True)

    storage: str | None = None
    """A directory or an `s3://` URI for shards and models. Every Ray node must reach it."""
    ray_address: str | None = None
    """An existing Ray cluster on which to train and, with `database_url`, to serve."""
    database_url: SecretStr | None = None
    mlflow_url: SecretStr | None = None
    prefect_url: SecretStr | None = None
    host: str = "127.0.0.1"
    checkpoint_seconds: float = Field(default=120, ge=0)
    gate_tolerance: float = Field(default=0.02, ge=0, le=1)
    fpir: float = Field(default=0.01, gt=0, lt=1)
    rule: Literal["calibrated", "paper"] = "calibrated"
    heal_seconds: float = Field(default=3600, gt=0)
    retention_days: float = Field(default=90, gt=0, le=36_500)
    match_face_days: float = Field(default=7, ge=0, le=36_500)
    reviewers: int = Field(default=1, ge=1, le=2)
    requests_per_second: float = Field(default=1000, ge=1)
    actors_per_core: int = Field(default=4, ge=1)
    api_replicas: int = Field(default=1, ge=1)
    encoder_replicas: int | None = Field(default=None, ge=1)
    encoder_cpus: int = Field(default=0, ge=0)
    encoder_gpus: float = Field(default=0, ge=0, le=1)
    training_gpus: int = Field(default=0, ge=0)

    @field_validator("storage")
    @classmethod
    def _expand_home_directory(cls, storage: str | None) -> str | None:
        """Expanded once, because Ray's processes run with another HOME."""
        return str(Path(storage).expanduser()) if storage and storage[0] == "~" else storage

    def format_url(self, port: int) -> str:
        return f"http://{self.host.replace('0.0.0.0', '127.0.0.1')}:{port}"

    @property
    def serving_address(self) -> str | None:
        """Other nodes cannot share SQLite, so without a database server the service stays here."""
        return self.ray_address if self.database_url else None


def read_config() -> Config:
    try:
        return Config()
    except ValidationError as error:
        first_error = error.errors()[0]
        raise KithfaceError(
            f"KITHFACE_{str(first_error['loc'][0]).upper()}: {first_error['msg']}."
        ) from None
