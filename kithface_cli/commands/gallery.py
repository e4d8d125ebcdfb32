import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kithface.common.files import create_private_file
from kithface.common.names import validate_name
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.formatting import format_name, format_table
from kithface_cli.options import Aligned
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface_cli.client import CommandClient

_LIVENESS_LABELS = {True: "yes", False: "no", None: "-"}


def enroll_person(
    name: str,
    /,
    *files: Path,
    basis: str | None = None,
    expires: datetime | None = None,
    aligned: Aligned = False,
    allow_duplicate: bool = False,
    allow_mismatch: bool = False,
) -> CommandResult:
    """Enrol a person from photos or clips, or add to someone who is enrolled.

    Args:
        basis: Why they may be enrolled, such as "consent, form 12".
        expires: When to stop recognising them, and erase them: a date or time, such as 2030-06-30.
        allow_duplicate: Enrol them even if they look just like someone with another name.
        allow_mismatch: Add the photos even if they do not match those enrolled under this name.
    """
    if not files:
        raise KithfaceError("Give at least one photo or clip: kithface enroll NAME FILE...")
    person = _connect().enroll(
        validate_name(name),
        *files,
        basis=basis,
        expires=expires,
        aligned=aligned,
        allow_duplicate=allow_duplicate,
        allow_mismatch=allow_mismatch,
    )
    return CommandResult(person, f"Enrolled {person.name} from {person.photos} face(s).")


def identify_file(
    file: Path,
    /,
    *,
    aligned: Aligned = False,
    learn: bool = False,
    camera: str | None = None,
    annotate: Path | None = None,
) -> CommandResult:
    """Name the enrolled people in a photo or a video. Everyone else is unknown.

    Args:
        learn: Let confident matches update the gallery.
        camera: Use this camera's threshold and liveness setting.
        annotate: Also write a copy to this new file, with each face boxed and named.
    """
    client = _connect()
    if annotate:
        from kithface.video import annotate as annotation

        annotation.validate_output_path(file, annotate)
    try:
        results = client.identify(file, aligned=aligned, learn=learn, camera=camera)
    except KithfaceError as error:
        raise KithfaceError(f"{file}: {error}") from None
    if annotate:
        labels = [annotation.Annotation(r.name, r.path or [(0, r.box)]) for r in results if r.box]
        with terminal.show_progress() as progress:
            annotation.write_annotated_copy(file, annotate, labels, progress)
    rows = (
        (
            format_name(result),
            f"{result.score:.2f}",
            f"{result.threshold:.2f}",
            _LIVENESS_LABELS[result.live],
            result.id,
            f"{result.path[0][0]:.1f} to {result.path[-1][0]:.1f} s" if result.path else "",
        )
        for result in results
    )
    table = format_table(("Name", "Score", "Threshold", "Live", "Decision", ""), rows)
    return CommandResult({"results": results}, table if results else "No face was found.")


def list_people() -> CommandResult:
    """List who is enrolled."""
    people = _connect().people()
    names = "\n".join(person.name for person in people)
    return CommandResult(
        {"people": people, "total": len(people)},
        names or "Nobody is enrolled. Add someone with `kithface enroll`.",
    )


def review_decision(decision: str, verdict: Literal["confirmed", "rejected"], /) -> CommandResult:
    """Confirm or reject a match. Rejecting it reverts what was learned from it."""
    review = _connect().review(decision, verdict)
    if review.verdict == "pending":
        return CommandResult(review, "Recorded. A second reviewer must confirm it too.")
    return CommandResult(
        review, f"Marked as {verdict}." + " Its update is reverted." * review.undone
    )


def heal_gallery() -> CommandResult:
    """Drop learned members that no longer match their own person. This also runs hourly."""
    result = _connect().heal_gallery()
    return CommandResult(result, f"Dropped {len(result.dropped)} learned member(s).")


def export_person(name: str, file: Path, /) -> CommandResult:
    """Write what is stored about a person to a new zip file, without unconfirmed matches' faces."""
    if file.exists():
        raise KithfaceError(f"{file} exists already.")
    archive = _connect().export(validate_name(name))
    with create_private_file(file) as output:
        output.write(archive)
    return CommandResult({"file": str(file.resolve())}, f"Wrote {file}.")


def forget_person(name: str, /) -> CommandResult:
    """Permanently erase an enrolled person's name, faces and ensemble."""
    from kithface.store.catalog import DatasetCatalog

    person, dataset_names = _connect().forget(validate_name(name)), []
    # A data set's identity of that name may be someone else, so it is only reported.
    if not os.environ.get("KITHFACE_URL"):
        dataset_names = DatasetCatalog(Workspace.open()).find_datasets_with_identity(name)
    hints = "".join(
        f"\nThe data set {dataset_name!r} has that name too: see `kithface data forget`."
        for dataset_name in dataset_names
    )
    data = person.model_dump() | {"datasets": dataset_names}
    return CommandResult(data, f"Forgot {person.name}.{hints}")


def _connect() -> CommandClient:
    from kithface_cli.client import connect_to_service

    return connect_to_service()
