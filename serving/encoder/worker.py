"""Runs `FaceExtractor` on thread pools: in the encoder's replicas, or inside a matcher replica."""

import asyncio
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import cv2

from kithface.common.arrays import Embeddings
from kithface.common.hardware import get_cpu_count
from kithface.store.serving_model import ServingModel
from kithface.vision.crops import Image
from kithface.vision.decode import is_photo
from kithface.workspace import Workspace
from serving.messages import FaceObservation, RejectedFile


class EncoderWorker:
    """Each call names its model, and the last two stay loaded, so a promotion needs no restart."""

    def __init__(self, workspace: Workspace, initial_model: ServingModel) -> None:
        # Cameras and the supervisor import this module for its types, and load no encoder.
        from serving.encoder.extractor import FaceExtractor

        cv2.setNumThreads(1)  # requests already run in parallel, and its idle threads spin
        thread_count = workspace.config.encoder_cpus or get_cpu_count()
        self._get_extractor = lru_cache(2)(
            lambda model: FaceExtractor(workspace, model, thread_count)
        )
        self._get_extractor(initial_model)
        # Separate pools, so that photos and cameras do not queue behind a long clip.
        self._photo_pool, self._clip_pool, self._crop_pool = (
            ThreadPoolExecutor(thread_count) for _ in range(3)
        )

    async def extract_all_faces(
        self, model: ServingModel, content: bytes, aligned: bool
    ) -> list[FaceObservation]:
        extract = self._get_extractor(model).extract_all_faces
        return await _run_in_pool(self._select_pool([content]), extract, content, aligned)

    async def extract_primary_faces(
        self, model: ServingModel, contents: Sequence[bytes], aligned: bool
    ) -> list[FaceObservation] | RejectedFile:
        extract = self._get_extractor(model).extract_primary_faces
        return await _run_in_pool(self._select_pool(contents), extract, contents, aligned)

    async def embed(self, model: ServingModel, crops: Sequence[Image]) -> Embeddings:
        return await _run_in_pool(self._crop_pool, self._get_extractor(model).embedder.embed, crops)

    def _select_pool(self, contents: Sequence[bytes]) -> ThreadPoolExecutor:
        has_only_photos = all(is_photo(io.BytesIO(content)) for content in contents)
        return self._photo_pool if has_only_photos else self._clip_pool


async def _run_in_pool[*Arguments, Result](
    pool: ThreadPoolExecutor, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    return await asyncio.get_running_loop().run_in_executor(pool, function, *arguments)
