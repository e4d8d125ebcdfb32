from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.formatting import format_table
from kithface_cli.terminal import CommandResult

if TYPE_CHECKING:
    from kithface.operations.evaluate import Evaluation


def evaluate_version(version: str, dataset: str, /, *, pairs: Path | None = None) -> CommandResult:
    """Score a model.

    Args:
        version: A number, or "champion".
        dataset: A data set's name, or a verification .bin file.
        pairs: A list in the format of LFW's pairs.txt, for 10-fold accuracy.
    """
    from kithface.operations.evaluate import evaluate_model

    with terminal.show_progress() as progress:
        evaluation = evaluate_model(Workspace.open(), version, dataset, pairs, progress)
    data: dict[str, Any] = {"version": evaluation.version}
    # Where both have a TAR, that over all pairs replaces that over the listed ones.
    for metrics in (evaluation.pairs, evaluation.verification):
        data |= asdict(metrics) if metrics else {}
    if not evaluation.pairs:
        data["open_set"] = evaluation.open_set
    return CommandResult(data, _format_evaluation(evaluation))


def _format_evaluation(evaluation: Evaluation) -> str:
    measures = []
    if pairs := evaluation.pairs:
        measures.append(("Pair accuracy", pairs.accuracy, pairs.interval))
    if metrics := evaluation.verification or evaluation.pairs:
        for far, tar in metrics.tar_at_far.items():
            measures.append((f"TAR at FAR {far}", tar, metrics.intervals[far]))
    if open_set := evaluation.open_set:
        measures.append(("Rank 1", open_set.rank_1, open_set.rank_1_interval))
        for fpir, tpir in open_set.tpir_at_fpir.items():
            measures.append((f"TPIR at FPIR {fpir}", tpir, open_set.intervals[fpir]))
    if not measures:
        return "The data set is too small to support any rate."
    rows = (
        (name, f"{value:.2%}", f"{low:.2%} to {high:.2%}") for name, value, (low, high) in measures
    )
    return format_table(("Measure", "Value", "95% interval"), rows)
