from pathlib import Path

from cyclopts import App

from kithface.errors import KithfaceError
from kithface.workspace import Workspace, get_current_username
from kithface_cli import terminal
from kithface_cli.formatting import format_gate_results, format_registration, format_table
from kithface_cli.terminal import CommandResult

app = App(help="Add, list and promote encoders.")
_GATE_LABELS = {True: "passed", False: "failed", None: "-"}


@app.command(name="add")
def add_model(
    file: Path | None = None,
    /,
    *,
    detector: Path | None = None,
    mean: float | None = None,
    std: float | None = None,
) -> CommandResult:
    """Register a pretrained encoder. The first one becomes the champion.

    Args:
        file: ONNX, or an arcface_torch checkpoint. Without it, SFace, YuNet and the liveness
            model are downloaded.
        detector: A YuNet file, to find faces in photos with.
        mean: Subtracted from 0..255 pixels. By default the scaling is read from the graph.
        std: What they are then divided by.
    """
    from kithface.operations.model_import import add_pretrained_encoder

    if (mean is None) != (std is None) or std == 0:
        raise KithfaceError("Give --mean and --std together, and a --std other than 0.")
    scaling = None if mean is None or std is None else (mean, std)
    with terminal.show_progress() as progress:
        model = add_pretrained_encoder(
            Workspace.open(), file, detector, scaling, progress, terminal.print_message
        )
    data = {"version": model.version, "champion": model.champion, "space": model.space}
    return CommandResult(data, format_registration(model.version, model.champion))


@app.command(name="detector")
def set_detector(file: Path | None = None, /) -> CommandResult:
    """Set the face detector.

    Args:
        file: A YuNet model. Without it, YuNet is downloaded.
    """
    from kithface.operations import model_import

    with terminal.show_progress() as progress:
        sha256 = model_import.set_detector(Workspace.open(), file, progress)
    return CommandResult({"sha256": sha256}, "The detector is set.")


@app.command(name="liveness")
def set_liveness_model(file: Path | None = None, /) -> CommandResult:
    """Set the liveness model, which tells a face from a printed photo of it.

    Args:
        file: A MiniFASNetV2 checkpoint. Without it, that is downloaded.
    """
    from kithface.operations import model_import

    with terminal.show_progress() as progress:
        sha256 = model_import.set_liveness_model(Workspace.open(), file, progress)
    return CommandResult({"sha256": sha256}, "The liveness model is set.")


@app.command(name="list")
def list_versions() -> CommandResult:
    """List the versions."""
    from kithface.registry.registry import ModelRegistry

    models = ModelRegistry(Workspace.open()).list_versions()
    rows = (
        (
            model.version,
            model.method,
            model.parent or "-",
            _GATE_LABELS[model.passed],
            model.created_at,
            "champion" * model.champion,
        )
        for model in models
    )
    header = ("Version", "Method", "Parent", "Gate", "Created", "")
    return CommandResult({"models": models}, format_table(header, rows))


@app.command(name="promote")
def promote_version(version: str, /, *, reason: str | None = None) -> CommandResult:
    """Make a version the champion. The old one serves until the gallery is rebuilt.

    Args:
        reason: Needed, and recorded, if the version has not passed the gate.
    """
    from kithface.operations.promotion import PromotionService

    with terminal.show_progress() as progress:
        service = PromotionService(Workspace.open(), progress)
        number = service.promote(version, reason, get_current_username())
    return CommandResult({"version": number}, f"Version {number} is the champion.")


@app.command(name="rollback")
def roll_back_version() -> CommandResult:
    """Go back to the version that the champion replaced."""
    from kithface.operations.promotion import PromotionService

    with terminal.show_progress() as progress:
        number = PromotionService(Workspace.open(), progress).roll_back(get_current_username())
    return CommandResult({"version": number}, f"Version {number} is the champion.")


@app.command(name="quantize")
def quantize_version(dataset: str, /, *, promote: bool = False) -> CommandResult:
    """Make an 8-bit version of the champion, which is faster on a CPU, and put it through the gate.

    Args:
        dataset: Labelled faces like those that it will see.
        promote: Make the result the champion, if it passes the gate.
    """
    from kithface.operations.quantization import quantize_champion

    workspace = Workspace.open()
    with terminal.show_progress() as progress:
        version = quantize_champion(workspace, dataset, progress)
    return finish_registration(workspace, version, promote)


def finish_registration(workspace: Workspace, version: int, promote: bool) -> CommandResult:
    """With `promote`, first promotes `version` if it passed the gate."""
    from kithface.registry.registry import ModelRegistry

    registry = ModelRegistry(workspace)
    if promote and registry.get_version(version).passed:
        promote_version(str(version))
    lineage = registry.get_lineage(version)
    title = format_registration(version, lineage.champion)
    return CommandResult(lineage, f"{title}\n{format_gate_results(lineage)}".rstrip())
