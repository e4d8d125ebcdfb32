"""A matcher replica's client of the encoder."""

import io
from collections.abc import Sequence
from typing import NamedTuple

from kithface.common.arrays import Embeddings
from kithface.common.hardware import select_device
from kithface.store.serving_model import ServingModel
from kithface.vision.crops import Image
from kithface.vision.decode import is_photo
from kithface.workspace import Workspace
from serving.encoder.worker import EncoderWorker
from serving.messages import FaceObservation, RejectedFile
from serving.rpc import DeploymentClient

_MAX_LOCAL_PHOTO_BYTES = 2**20


class UploadedFile(NamedTuple):
    name: str
    content: bytes


class EncoderClient:
    """Sending a small photo to another process costs as much as encoding it.

    So those are encoded in this process, unless the deployment has a GPU or other nodes.
    """

    def __init__(
        self,
        workspace: Workspace,
        initial_model: ServingModel,
        deployment: DeploymentClient[EncoderWorker],
    ) -> None:
        is_same_hardware = not workspace.config.serving_address and select_device() == "cpu"
        self._deployment = deployment
        self._local = EncoderWorker(workspace, initial_model) if is_same_hardware else None

    async def extract_all_faces(
        self, model: ServingModel, content: bytes, aligned: bool
    ) -> list[FaceObservation]:
        if self._local and len(content) <= _MAX_LOCAL_PHOTO_BYTES and is_photo(io.BytesIO(content)):
            return await self._local.extract_all_faces(model, content, aligned)
        return await self._deployment.call(EncoderWorker.extract_all_faces, model, content, aligned)

    async def extract_primary_faces(
        self, model: ServingModel, files: Sequence[UploadedFile], aligned: bool
    ) -> list[FaceObservation]:
        """File names stay in this process: they are often people's, and Ray logs remote errors."""
        result = await self._deployment.call(
            EncoderWorker.extract_primary_faces, model, [file.content for file in files], aligned
        )
        if isinstance(result, RejectedFile):
            raise type(result.error)(f"{files[result.index].name}: {result.error}")
        return result

    async def embed(self, model: ServingModel, crops: Sequence[Image]) -> Embeddings:
        return await self._deployment.call(EncoderWorker.embed, model, crops)
