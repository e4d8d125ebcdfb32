"""Model versions in MLflow's registry. The one with the alias "champion" is the one that serves."""

import hashlib
import json
from datetime import UTC, datetime

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion as MlflowModelVersion
from mlflow.exceptions import MlflowException

from kithface.adaptation.model import ModelBundle
from kithface.common.storage_path import StoragePath
from kithface.common.timestamps import format_current_time
from kithface.common.urls import configure_mlflow_login, redact_url
from kithface.encoders.encoder import Encoder
from kithface.errors import ConflictError, KithfaceError, NotFoundError, UnavailableError
from kithface.registry.database import prepare_registry_database
from kithface.registry.lineage import Provenance, log_provenance, read_run_record
from kithface.registry.model_files import (
    ENCODER_FILE,
    list_referenced_directories,
    read_model,
    write_model,
)
from kithface.registry.types import Lineage, ModelVersion, PromotionRecord, RunRecord
from kithface.store.serving_model import ServingModel
from kithface.workspace import Workspace, get_current_username

MODEL_NAME = "kithface"
CHAMPION_ALIAS = "champion"
QUANTIZED = "int8"
"""The method of a version that `model quantize` made."""
_MAX_REASON_LENGTH = 1000


class ModelRegistry:
    """Files are written directly to the storage, at the path of the MLflow run's artifacts."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._models_directory = workspace.storage / "models"
        server_url = workspace.config.mlflow_url
        with workspace.lock("registry"):
            if server_url is None:
                self.uri = prepare_registry_database(workspace)
                self._connect(self.uri)
                return
            self.uri = redact_url(server_url.get_secret_value())
            uri = configure_mlflow_login(server_url.get_secret_value())
            try:
                self._connect(uri)
            except MlflowException as error:
                cause = str(error).strip().partition("\n")[0].replace(uri, self.uri)
                raise UnavailableError(f"MLflow at {self.uri} cannot be used: {cause}") from None

    def _connect(self, uri: str) -> None:
        self._client = client = MlflowClient(uri, uri)
        if not client.search_registered_models(f"name = '{MODEL_NAME}'"):
            client.create_registered_model(MODEL_NAME)
        experiment = client.get_experiment_by_name(MODEL_NAME)
        self._experiment_id: str = (
            experiment.experiment_id
            if experiment
            else client.create_experiment(MODEL_NAME, self._models_directory.uri)
        )

    def register(self, model: ModelBundle, provenance: Provenance) -> int:
        """The first version becomes the champion."""
        client = self._client
        run = client.create_run(self._experiment_id, run_name=provenance.method).info
        artifacts = self._models_directory / run.run_id / "artifacts"
        log_provenance(client, run.run_id, provenance, artifacts)
        write_model(model, artifacts / "model")
        client.set_terminated(run.run_id)
        gate_result = provenance.assessment and provenance.assessment.verdict
        source, target = f"{run.artifact_uri}/model", provenance.datasets.get("target")
        tags = {
            "sha256": json.dumps(_hash_files(artifacts)),
            "target": target.dataset.digest if target else "",
            "method": provenance.method,
            "space": model.encoder.space,
            "parent": json.dumps(provenance.parent),
            "passed": json.dumps(gate_result and gate_result.passed),
        }
        with self._workspace.lock("registry"):
            version = int(client.create_model_version(MODEL_NAME, source, run.run_id, tags).version)
            if self._find_champion() is None:
                self._set_champion_alias(version, "The first version.", get_current_username())
        return version

    def resolve_version(self, version: int | str = CHAMPION_ALIAS) -> int:
        if version != CHAMPION_ALIAS:
            return int(self._get_entry(version).version)
        if (champion := self._find_champion()) is None:
            raise NotFoundError("There is no model yet. Add one with `kithface model add`.")
        return champion

    def load_encoder(self, version: int) -> Encoder:
        return Encoder.from_onnx((self._get_model_directory(version) / ENCODER_FILE).read_bytes())

    def get_serving_model(self, version: int) -> ServingModel:
        entry, file = self._get_entry(version), self._get_model_directory(version) / ENCODER_FILE
        impostors = tuple(self._read_run_record(entry).impostors.values())
        return ServingModel(version, entry.tags["space"], file.relative, impostors)

    def load_model(self, version: int) -> ModelBundle:
        return read_model(self._get_model_directory(version), self._workspace.storage)

    def load_float_model(self, version: int) -> ModelBundle:
        """For a quantized version, which cannot be trained, this loads its parent."""
        summary = self.get_version(version)
        parent = summary.parent if summary.method == QUANTIZED else None
        return self.load_model(parent or version)

    def list_versions(self) -> list[ModelVersion]:
        entries = self._client.search_model_versions(
            f"name = '{MODEL_NAME}'", order_by=["version_number"]
        )
        champion = self._find_champion()
        return [_parse_version(entry, champion) for entry in entries]

    def get_lineage(self, version: int) -> Lineage:
        entry, summary = self._get_entry(version), self.get_version(version)
        ancestors, parent = [], summary.parent
        while parent is not None:
            ancestors.append(self.get_version(parent))
            parent = ancestors[-1].parent
        return Lineage(
            **vars(summary),
            **vars(self._read_run_record(entry)),
            ancestors=ancestors,
            promotions=self.list_promotions(version),
            mlflow_uri=self.uri,
            mlflow_run_id=str(entry.run_id),
        )

    def get_version(self, version: int) -> ModelVersion:
        return _parse_version(self._get_entry(version), self._find_champion())

    def list_promotions(self, version: int) -> list[PromotionRecord]:
        tags = self._get_entry(version).tags
        keys = sorted(key for key in tags if key.startswith("promotion."))
        return [PromotionRecord(**json.loads(tags[key])) for key in keys]

    def find_version_by_target_digest(self, digest: str) -> int | None:
        """The latest version whose new domain was the data set with this digest."""
        query = f"name = '{MODEL_NAME}' AND tags.target = '{digest}'"
        entries = self._client.search_model_versions(query)
        return max((int(entry.version) for entry in entries), default=None)

    def list_directories(self, version: int) -> dict[StoragePath, str]:
        directory = self._get_model_directory(version)
        return list_referenced_directories(directory, self._workspace.storage)

    def find_altered_files(self, version: int) -> list[StoragePath]:
        entry = self._get_entry(version)
        artifacts = self._get_artifact_directory(entry)
        expected, actual = json.loads(entry.tags["sha256"]), _hash_files(artifacts)
        return [artifacts / name for name in expected if expected[name] != actual.get(name)]

    def validate_promotion_reason(self, version: int, reason: str | None) -> str:
        """`reason` is required unless `version` passed the gate and its parent is the champion."""
        if reason and reason.strip():
            if len(reason) > _MAX_REASON_LENGTH:
                raise KithfaceError(f"A reason may have at most {_MAX_REASON_LENGTH} characters.")
            return reason
        summary, champion = self.get_version(version), self._find_champion()
        if not summary.passed:
            raise KithfaceError(
                f"Version {version} has not passed the gate. To promote it anyway, give a reason."
            )
        if summary.parent != champion:
            raise ConflictError(
                f"Version {version} was gated against version {summary.parent}, but "
                f"the champion is now {champion}. Onboard again, or give a reason."
            )
        return "It passed the gate."

    def promote(self, version: int, reason: str, by: str) -> None:
        """Only moves the alias. `PromotionService` also rebuilds the gallery."""
        self._client.set_model_version_tag(
            MODEL_NAME, str(version), "replaced", self._find_champion()
        )
        self._set_champion_alias(version, reason, by)

    def get_previous_champion(self) -> int:
        champion = self.resolve_version()
        if (previous := self._get_entry(champion).tags.get("replaced")) is None:
            raise ConflictError(f"Version {champion} replaced no other version.")
        return int(previous)

    def roll_back(self, by: str) -> None:
        champion = self.resolve_version()
        self._set_champion_alias(
            self.get_previous_champion(), f"Rolled back from version {champion}.", by
        )
        self._client.delete_model_version_tag(MODEL_NAME, str(champion), "replaced")

    def _set_champion_alias(self, version: int, reason: str, by: str) -> None:
        key = f"promotion.{len(self.list_promotions(version)):04}"
        record = json.dumps(
            {"at": format_current_time(), "by": by, "reason": reason}, ensure_ascii=False
        )
        self._client.set_model_version_tag(MODEL_NAME, str(version), key, record)
        self._client.set_registered_model_alias(MODEL_NAME, CHAMPION_ALIAS, str(version))

    def _find_champion(self) -> int | None:
        version = self._client.get_registered_model(MODEL_NAME).aliases.get(CHAMPION_ALIAS)
        return None if version is None else int(version)

    def _get_entry(self, version: int | str) -> MlflowModelVersion:
        try:
            return self._client.get_model_version(MODEL_NAME, str(version))
        except MlflowException as error:
            if error.get_http_status_code() not in (400, 404):
                raise
            raise NotFoundError(
                f"There is no model version {version!r}. See `kithface model list`."
            ) from None

    def _read_run_record(self, entry: MlflowModelVersion) -> RunRecord:
        run = self._client.get_run(str(entry.run_id))
        return read_run_record(run, self._get_artifact_directory(entry))

    def _get_artifact_directory(self, entry: MlflowModelVersion) -> StoragePath:
        return self._models_directory / str(entry.run_id) / "artifacts"

    def _get_model_directory(self, version: int) -> StoragePath:
        return self._get_artifact_directory(self._get_entry(version)) / "model"


def _hash_files(directory: StoragePath) -> dict[str, str]:
    prefix = f"{directory.relative}/"
    return {
        file.relative.removeprefix(prefix): hashlib.sha256(file.read_buffer()).hexdigest()
        for file in directory.list_files()
    }


def _parse_version(entry: MlflowModelVersion, champion: int | None) -> ModelVersion:
    return ModelVersion(
        version=int(entry.version),
        champion=int(entry.version) == champion,
        method=entry.tags["method"],
        parent=json.loads(entry.tags["parent"]),
        passed=json.loads(entry.tags["passed"]),
        space=entry.tags["space"],
        created_at=datetime.fromtimestamp(entry.creation_timestamp // 1000, UTC).isoformat(),
    )
