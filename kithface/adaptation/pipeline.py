"""The onboarding sequence: from a parent model and a data set to an evaluated new model."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kithface.adaptation import steps
from kithface.adaptation.assessment import Assessment, evaluate_and_gate
from kithface.adaptation.executor import Executor
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.settings import TrainingSettings
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.errors import KithfaceError


class StepRunner(Protocol):
    """Calls `step`. An implementation may also track, time or retry it."""

    def __call__[**Arguments, Result](
        self,
        step: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result: ...


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    parent: ModelBundle
    """For base training, a randomly initialized encoder."""
    target: NamedDataset
    source: NamedDataset | None = None
    settings: TrainingSettings
    run_directory: StoragePath
    """Receives intermediate files and checkpoints, which the new model does not refer to."""
    domain_directory: StoragePath
    """Receives the exemplars and test sets that the new model refers to."""
    gate_tolerance: float


@dataclass(frozen=True)
class PipelineResult:
    model: ModelBundle
    assessment: Assessment
    run: steps.PreparedRun


def run_pipeline(
    job: TrainingJob, executor: Executor, run_step: StepRunner = operator.call
) -> PipelineResult:
    run = run_preparation(job, executor, run_step)
    run_step(steps.train_model, run.plan, executor)
    model = run_step(steps.finalize_model, run, job.domain_directory / "target", executor)
    baseline = None if job.settings.method == "base" else run.parent
    assessment = run_step(evaluate_and_gate, model, baseline, job.gate_tolerance, executor)
    return PipelineResult(model, assessment, run)


def run_preparation(
    job: TrainingJob, executor: Executor, run_step: StepRunner = operator.call
) -> steps.PreparedRun:
    """Runs the steps that precede training."""
    parent, settings, source_split = job.parent, job.settings, None
    if job.source:
        source_directory = job.domain_directory / "source"
        parent, source_split = run_step(
            steps.add_source_domain, parent, job.source, settings, source_directory, executor
        )
    return run_step(
        steps.prepare_training_run,
        parent,
        job.target,
        source_split,
        settings,
        job.run_directory,
        executor,
    )


def check_source(
    parent: ModelBundle,
    target: NamedDataset | None,
    source: NamedDataset | None,
    settings: TrainingSettings,
) -> None:
    """Raises if `source` is required and missing, or equals `target`, which may be unknown yet."""
    if source and target and source.dataset.digest == target.dataset.digest:
        raise KithfaceError(
            f"The source {source.name!r} contains the same images as the target {target.name!r}."
        )
    if source is not None or settings.method == "base":
        return
    if not parent.domains:
        raise KithfaceError(
            "This model has no stored exemplars. Pass --source: a data set of labelled photos "
            "on which it already works."
        )
    if settings.replay == "source":
        raise KithfaceError("Joint training needs the source data set: pass --source.")
    margin = settings.exemplar_margin
    if margin is not None and all(domain.exemplar_margin != margin for domain in parent.domains):
        raise KithfaceError(f"To select exemplars at a margin of {margin:g}, pass --source.")
