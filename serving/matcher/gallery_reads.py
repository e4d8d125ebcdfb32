"""Lists the gallery's people and thresholds."""

from sqlalchemy import Engine

from kithface import schema
from kithface.common.names import normalize_name, validate_name
from kithface.operations.gallery_cache import GalleryCache
from kithface.store.backgrounds import ALL_CAMERAS
from kithface.store.cameras import CameraRepository


def search_people(cache: GalleryCache, search: str, limit: int | None) -> schema.PeopleList:
    cache.get_synced_matcher()
    key = normalize_name(search)
    people = [item for item in cache.names.items() if not key or key in normalize_name(item[1])]
    people.sort(key=lambda person: person[1].casefold())
    return schema.PeopleList(
        people=[schema.Listed(id=person_id, name=name) for person_id, name in people[:limit]],
        total=len(people),
    )


def list_camera_thresholds(
    engine: Engine, cache: GalleryCache, camera_name: str | None
) -> list[schema.CameraThreshold]:
    """By default: for queries without a camera, then each camera that is added or calibrated."""
    names_by_key: dict[str | None, str | None]
    if camera_name:
        names_by_key = {normalize_name(validate_name(camera_name)): camera_name}
    else:
        names = {key: key for key in cache.list_calibrated_cameras() if key != ALL_CAMERAS}
        names |= {normalize_name(c.name): c.name for c in CameraRepository(engine).list_all()}
        names_by_key = {None: None, **dict(sorted(names.items()))}
    return [
        schema.CameraThreshold(camera=name, **cache.compute_operating_point(key)._asdict())
        for key, name in names_by_key.items()
    ]
