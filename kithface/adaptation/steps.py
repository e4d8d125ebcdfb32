"""The pipeline's steps. Each is idempotent: a second call rewrites the same files."""

from dataclasses import dataclass, replace

import numpy as np

from kithface.adaptation.executor import Executor
from kithface.adaptation.feature_cache import list_missing_feature_files
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.plan import HELD_OUT, TrainingPlan, TrainingSplit
from kithface.adaptation.preparation.class_assignment import (
    ClassAssignment,
    assign_classes,
    store_domain_state,
)
from kithface.adaptation.preparation.prototypes import compute_class_statistics
from kithface.adaptation.preparation.replay import build_replay_split
from kithface.adaptation.settings import TrainingSettings
from kithface.common.arrays import Embeddings
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.optimization import fold_constants
from kithface.encoders.inference import Embedder
from kithface.evaluation.preprocessing import l2_normalize_checked


@dataclass(frozen=True)
class PreparedRun:
    parent: ModelBundle
    class_assignment: ClassAssignment
    plan: TrainingPlan


def add_source_domain(
    parent: ModelBundle,
    source: NamedDataset,
    settings: TrainingSettings,
    output_directory: StoragePath,
    executor: Executor,
) -> tuple[ModelBundle, TrainingSplit | None]:
    """Adds `source` to the domains of `parent`, with a prototype for each new class.

    Also returns `source` as a training split if the method replays all of it.
    """
    margin, replays_source = settings.exemplar_margin, settings.replay == "source"
    if not replays_source and any(
        domain.digest == source.dataset.digest and margin in (None, domain.exemplar_margin)
        for domain in parent.domains
    ):
        return parent, None
    assignment = assign_classes(source, parent, settings.test_share, executor)
    statistics = compute_class_statistics(source.dataset, parent.encoder, executor)
    head = _append_head_rows(parent.head, statistics.prototypes[assignment.new_class_labels])
    domain = store_domain_state(assignment, statistics, margin, output_directory, executor)
    split = TrainingSplit(source.dataset, assignment.classes) if replays_source else None
    return parent.with_domain(head, domain), split


def prepare_training_run(
    parent: ModelBundle,
    target: NamedDataset,
    source_split: TrainingSplit | None,
    settings: TrainingSettings,
    run_directory: StoragePath,
    executor: Executor,
) -> PreparedRun:
    """Writes the initial weights, the replay data and the teacher's features."""
    encoder, keeps_old_classes = parent.encoder, settings.keeps_old_classes
    assignment = assign_classes(target, parent, settings.test_share, executor, keeps_old_classes)
    new_rows = _initialize_head_rows(assignment, encoder, settings, executor)

    old_class_count = parent.class_count if keeps_old_classes else 0
    class_offset = parent.class_count - old_class_count
    classes = np.where(assignment.classes == HELD_OUT, HELD_OUT, assignment.classes - class_offset)
    splits = [TrainingSplit(target.dataset, classes), *([source_split] if source_split else [])]
    if settings.replay != "nothing":
        replay_count = (
            settings.rehearsal * (classes[target.dataset.read_labels()] != HELD_OUT).sum()
        )
        splits += [
            build_replay_split(
                domain, replay_count, run_directory / f"rehearsal-{index}", settings.seed
            )
            for index, domain in enumerate(parent.domains)
            if not (source_split and domain.digest == source_split.dataset.digest)
        ]
    if settings.needs_teacher:
        datasets = (split.dataset for split in splits)
        missing_files = list_missing_feature_files(encoder.space, *datasets, include_flipped=True)
        executor.extract_features(encoder, missing_files)

    plan = TrainingPlan(run_directory, settings, tuple(splits), old_class_count, encoder.space)
    # Adaptation freezes the BatchNorm statistics, so most of those layers can be folded.
    initial_encoder = encoder if settings.method == "base" else fold_constants(encoder)
    initial_head = _append_head_rows(parent.head if keeps_old_classes else None, new_rows)
    plan.initial_weights.write(initial_encoder, initial_head)
    return PreparedRun(parent, assignment, plan)


def train_model(plan: TrainingPlan, executor: Executor) -> None:
    if not plan.result.exists():
        executor.train(plan)


def finalize_model(
    run: PreparedRun, output_directory: StoragePath, executor: Executor
) -> ModelBundle:
    """Returns the trained model, with the target's exemplars selected by the trained encoder."""
    assignment, settings = run.class_assignment, run.plan.settings
    encoder, head = run.plan.result.read_encoder(), run.plan.result.read_head()
    if not settings.keeps_old_classes:
        head = _append_head_rows(run.parent.head, head)
    statistics = compute_class_statistics(assignment.named_dataset.dataset, encoder, executor)
    domain = store_domain_state(
        assignment, statistics, settings.exemplar_margin, output_directory, executor
    )
    return replace(run.parent, encoder=encoder).with_domain(head, domain)


def _initialize_head_rows(
    assignment: ClassAssignment, encoder: Encoder, settings: TrainingSettings, executor: Executor
) -> Embeddings:
    if settings.prototypes:
        statistics = compute_class_statistics(assignment.named_dataset.dataset, encoder, executor)
        return statistics.prototypes[assignment.new_class_labels]
    shape = (len(assignment.new_class_labels), Embedder(encoder).dimension)
    rng = np.random.default_rng(settings.seed)
    return l2_normalize_checked(rng.standard_normal(shape, np.float32))


def _append_head_rows(head: Embeddings | None, rows: Embeddings) -> Embeddings:
    return rows if head is None else np.concatenate([head, rows])
