"""Changes the model that serves.

Moving the registry's alias is the commit point. An interruption before it changes nothing; after
it, `reconcile_gallery` completes the promotion. The gallery records its own model, so exactly one
version serves in either case.
"""

from collections.abc import Callable

from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.gallery import Rule
from kithface.operations.gallery_rebuild import GalleryRebuilder
from kithface.registry.registry import ModelRegistry
from kithface.store.database import open_database
from kithface.store.gallery_state import get_gallery_state
from kithface.workspace import Workspace


class PromotionService:
    def __init__(self, workspace: Workspace, progress: ProgressCallback = ignore_progress) -> None:
        self._workspace, self._progress = workspace, progress
        self._registry, self._engine = ModelRegistry(workspace), open_database(workspace)
        self.lock = workspace.lock("promotion")

    def promote(self, version_or_alias: int | str, reason: str | None, by: str) -> int:
        """Returns the version's number."""
        registry = self._registry
        with self.lock:
            version = registry.resolve_version(version_or_alias)
            if version != registry.resolve_version():
                valid_reason = registry.validate_promotion_reason(version, reason)
                self._rebuild_and_swap(version, lambda: registry.promote(version, valid_reason, by))
            self.reconcile_gallery()
        return version

    def roll_back(self, by: str) -> int:
        """Returns the version that now serves."""
        with self.lock:
            version = self._registry.get_previous_champion()
            self._rebuild_and_swap(version, lambda: self._registry.roll_back(by))
        return version

    def reconcile_gallery(self, rule: Rule | None = None) -> None:
        """Rebuilds the gallery unless it was built for the champion, and for `rule` if given."""
        with self.lock:
            version, state = self._registry.resolve_version(), get_gallery_state(self._engine)
            if not state.model or state.model.version != version or rule not in (None, state.rule):
                self._rebuild_and_swap(version, lambda: None, rule)

    def _rebuild_and_swap(
        self, version: int, set_alias: Callable[[], None], rule: Rule | None = None
    ) -> None:
        model = self._registry.get_serving_model(version)
        rule = rule or get_gallery_state(self._engine).rule
        rebuilder = GalleryRebuilder(self._engine, self._workspace.storage, model, rule)
        with self._workspace.lock_stored_data():
            rebuilder.prebuild_gallery(self._progress)
            set_alias()
            promotion = self._registry.list_promotions(version)[-1]
            rebuilder.swap(space=model.space, rule=rule, by=promotion.by, reason=promotion.reason)
