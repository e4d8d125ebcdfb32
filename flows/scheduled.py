"""The flows that Prefect starts by itself: on a schedule, or for a user's own code."""

from filelock import Timeout
from prefect import State, flow
from prefect.states import Completed

from flows.tasks import define_task
from kithface.adaptation.settings import Method, TrainingSettings
from kithface.errors import KithfaceError
from kithface.operations.promotion import PromotionService
from kithface.operations.schedules import import_changed_files
from kithface.registry.registry import ModelRegistry
from kithface.store.database import open_database
from kithface.store.schedules import Schedule, ScheduleRepository
from kithface.workspace import Workspace

_NOTHING_NEW = "Nothing new."


@flow(name="scheduled-onboarding")
def onboard_folder(schedule_id: str) -> State:
    """Each step looks for its own result first, so a rerun resumes.

    This function's name is stored in Prefect, as the entrypoint of each schedule's deployment.
    """
    workspace = Workspace.open()
    schedules = ScheduleRepository(open_database(workspace))
    schedule = schedules.find(schedule_id)
    if schedule is None:
        return Completed(name="Skipped", message="The schedule was removed.")
    try:
        with workspace.lock(f"schedule-{schedule.id}").acquire(timeout=0):
            digest = _import_changed_files(schedule.id)
            outcome = _train_and_promote(workspace, schedule, digest) if digest else _NOTHING_NEW
    except Timeout:
        return Completed(name="Skipped", message="The last run has not ended.")
    except Exception as error:
        cause = error if isinstance(error, KithfaceError) else "See the run in Prefect."
        schedules.record_run_result(schedule, f"Failed. {cause}")
        raise
    schedules.record_run_result(schedule, outcome)
    return Completed(name="Skipped" if outcome == _NOTHING_NEW else "Completed", message=outcome)


@flow(name="onboard-dataset")
def onboard_dataset(
    dataset: str, source: str | None = None, method: Method = "fawf", promote: bool = False
) -> State:
    """As `kithface onboard`. It ends in a state named Promoted, Passed or Held."""
    workspace = Workspace.open()
    registry, settings = ModelRegistry(workspace), TrainingSettings.from_method(method)
    with workspace.lock("scheduled"):
        version = _run_onboarding(dataset, source, registry.resolve_version(), settings)
        if not registry.get_version(version).passed:
            return Completed(name="Held", message=f"Version {version} did not pass the gate.")
        if promote:
            _promote_version(version, "a Prefect run")
    name = "Promoted" if promote else "Passed"
    return Completed(name=name, message=f"Version {version} passed the gate.")


@define_task("import what is new")
def _import_changed_files(schedule_id: str) -> str | None:
    workspace = Workspace.open()
    schedule = ScheduleRepository(open_database(workspace)).find(schedule_id)
    return import_changed_files(workspace, schedule) if schedule else None


@define_task("promote")
def _promote_version(version: int, by: str) -> None:
    PromotionService(Workspace.open()).promote(version, None, by)


def _train_and_promote(workspace: Workspace, schedule: Schedule, digest: str) -> str:
    registry, outcome = ModelRegistry(workspace), _NOTHING_NEW

    def awaits_promotion(version: int) -> bool:
        has_passed = registry.get_version(version).passed
        return bool(schedule.promote and has_passed and not registry.list_promotions(version))

    # Schedules are serialized, so that each adapts the version that the previous one promoted.
    with workspace.lock("scheduled"):
        version = registry.find_version_by_target_digest(digest)
        champion = registry.resolve_version()
        if version is None or (
            awaits_promotion(version) and registry.get_version(version).parent != champion
        ):
            version = _run_onboarding(schedule.name, schedule.source, champion, TrainingSettings())
            result = "passed" if registry.get_version(version).passed else "did not pass"
            outcome = f"Version {version} {result} the gate."
        if awaits_promotion(version):
            _promote_version(version, f"schedule {schedule.name}")
            outcome = f"Version {version} passed the gate, and was promoted."
    return outcome


def _run_onboarding(
    dataset: str, source: str | None, parent: int, settings: TrainingSettings
) -> int:
    # These take seconds to import, and most runs find nothing new.
    import ray

    from flows.training import onboard

    with ray.init():  # at RAY_ADDRESS
        return onboard(dataset, source, parent, settings)
