from pathlib import Path

from cyclopts import App

from kithface.common.timestamps import format_utc
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.formatting import format_model_trace, format_name, format_table, format_threshold
from kithface_cli.terminal import CommandResult

app = App(help="Trace decisions to models, and models to data.")


@app.command(name="model")
def audit_model(version: str, /) -> CommandResult:
    """Show a version's ancestors, data, settings and results, and when it served.

    Args:
        version: A number, or "champion".
    """
    from kithface.audit.trace import trace_model

    trace = trace_model(Workspace.open(), version)
    return CommandResult(trace, format_model_trace(trace))


@app.command(name="decision")
def audit_decision(id: str, /) -> CommandResult:
    """Show what made a decision, and who reviewed it."""
    from kithface.audit.trace import trace_decision

    trace = trace_decision(Workspace.open(), id)
    _, threshold_source, estimated_fpir = format_threshold(trace)
    rows = [
        ("Answer", format_name(trace)),
        ("Camera", trace.camera or "-"),
        ("Seen", f"{format_utc(trace.first_seen)} to {format_utc(trace.last_seen)}"),
        ("Score", f"{trace.score:.3f}, against a threshold of {trace.threshold:.3f}"),
        ("Threshold", f"source {threshold_source}, estimated FPIR {estimated_fpir}"),
        ("Liveness", "-" if trace.liveness is None else f"{trace.liveness:.2f}"),
        ("Model", f"version {trace.model}, space {trace.space}"),
        ("Gallery", f"as of change {trace.gallery}"),
        *(("Member", member) for member in trace.members),
        *(("Review", f"{r.at}: {r.verdict} by {r.by}") for r in trace.reviews),
    ]
    return CommandResult(trace, format_table(("Decision", trace.id), rows))


@app.command(name="dataset")
def audit_dataset(name: str, /, *, identity: str | None = None) -> CommandResult:
    """List the versions that learned from a data set, themselves or through an ancestor.

    Args:
        identity: Only those that learned from this person in it.
    """
    from kithface.audit.trace import trace_dataset

    trace = trace_dataset(Workspace.open(), name, identity)
    rows = [
        (v.version, v.method, "directly" if v.directly else f"through {v.parent}")
        for v in trace.versions
    ]
    table = format_table(("Version", "Method", "Learned"), rows)
    return CommandResult(trace, table if rows else "No version learned from it.")


@app.command(name="verify")
def verify_integrity() -> CommandResult:
    """Hash every model and shard again, and check the log's chain."""
    from kithface.audit.verify import find_integrity_errors
    from kithface.store import audit_log
    from kithface.store.database import open_database

    workspace = Workspace.open()
    with terminal.show_progress() as progress:
        errors = list(find_integrity_errors(workspace, progress))
    if errors:
        raise KithfaceError("\n".join(errors))
    head_hash = audit_log.get_head_hash(open_database(workspace))
    return CommandResult(
        {"ok": True, "log_head": head_hash}, f"All is intact. The log ends at {head_hash or '-'}."
    )


@app.command(name="report")
def write_report(
    version: str,
    other: str | None = None,
    /,
    *,
    output: Path | None = None,
    groups: Path | None = None,
) -> CommandResult:
    """Write a self-contained HTML report on a version, or on two side by side.

    Args:
        output: A new file. By default one named for the versions, in this directory.
        groups: A CSV list with the columns "identity" and "group", for error rates by group.
    """
    from kithface.audit.groups import read_groups
    from kithface.audit.report import render_report
    from kithface.registry.registry import ModelRegistry

    workspace = Workspace.open()
    versions = [ModelRegistry(workspace).resolve_version(v) for v in (version, other) if v]
    output = output or Path(f"kithface-{'-'.join(map(str, versions))}.html")
    if output.exists():
        raise KithfaceError(f"{output} exists already. Choose another with --output.")
    with terminal.show_progress() as progress:
        page = render_report(workspace, versions, read_groups(groups) if groups else {}, progress)
    output.write_text(page, "utf-8")
    return CommandResult({"file": str(output.resolve())}, f"Wrote {output}.")
