"""The services of one matcher replica, which its routes call."""

from collections.abc import Sequence

from kithface.operations.gallery_cache import GalleryCache
from kithface.store.database import connect
from kithface.workspace import Workspace
from serving.actors.handle import ActorClient
from serving.actors.identity_writer import IdentityWriterActor
from serving.actors.model_admin import ModelAdminActor
from serving.encoder.client import EncoderClient
from serving.encoder.worker import EncoderWorker
from serving.matcher.gallery_writes import GalleryWriteService
from serving.matcher.identification import IdentificationService
from serving.rpc import DeploymentClient


class ApiDependencies:
    def __init__(
        self,
        workspace: Workspace,
        encoder: DeploymentClient[EncoderWorker],
        identity_writers: Sequence[ActorClient[IdentityWriterActor]],
        model_admin: ActorClient[ModelAdminActor],
    ) -> None:
        self.workspace, self.engine, self.model_admin = workspace, connect(workspace), model_admin
        self.gallery_cache = cache = GalleryCache(self.engine, workspace.config)
        self.encoder = EncoderClient(workspace, cache.get_serving_model(), encoder)
        self.gallery_writes = GalleryWriteService(
            workspace, self.engine, cache, self.encoder, identity_writers
        )
        self.identification = IdentificationService(
            self.engine, workspace.config, cache, self.encoder, self.gallery_writes
        )
