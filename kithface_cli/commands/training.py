from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Parameter

from kithface.adaptation.settings import Backbone, Method, TrainingSettings
from kithface.workspace import Workspace
from kithface_cli.commands.models import finish_registration
from kithface_cli.terminal import CommandResult


@Parameter(name="*", group="Tuning")
@dataclass(frozen=True, kw_only=True)
class HyperparameterOptions:
    epochs: float | None = None
    """By default 5, or 20 from scratch, and more for a small data set."""
    batch_size: int | None = None
    """Over all workers."""
    learning_rate: float | None = None
    """The peak rate, relative to each weight's size."""
    negatives: float | None = None
    """The fraction of other classes that each step scores, such as 0.1 for a very large head."""
    test_share: float | None = None
    """The fraction of people held out for testing: 0.25, and at most 400 people."""
    seed: int | None = None
    """Fixes the order of images and any random weights."""
    compile: bool = False
    """Use torch.compile, which takes minutes at the start and needs a C++ compiler."""


Workers = Annotated[int | None, Parameter(help="By default one a GPU, or up to four a CPU node.")]
Ablation = Annotated[bool, Parameter(group="Ablations")]


def onboard_dataset(
    dataset: str,
    /,
    *,
    source: str | None = None,
    method: Method = "fawf",
    promote: bool = False,
    workers: Workers = None,
    tuning: HyperparameterOptions | None = None,
    no_mes: Ablation = False,
    no_pce: Ablation = False,
    no_hs: Ablation = False,
) -> CommandResult:
    """Adapt the champion to a new domain, and put the result through the gate.

    Args:
        dataset: Labelled faces from the new domain.
        source: Labelled faces on which the champion already works. Needed once for a
            pretrained encoder, and always for joint training.
        method: FAwF, or one of the methods that it is compared with.
        promote: Make the result the champion, if it passes the gate.
        no_mes: Choose each exemplar at its class's centre.
        no_pce: Start new classes at random.
        no_hs: Do not distil.
    """
    from kithface.adaptation.pipeline import check_source
    from kithface.registry.registry import ModelRegistry
    from kithface.store.catalog import DatasetCatalog
    from kithface_cli.runtime.flow_runtime import open_flow_runtime

    settings = TrainingSettings.from_method(
        method,
        exemplar_margin=0.0 if no_mes else None,
        prototypes=False if no_pce else None,
        distillation=0.0 if no_hs else None,
        **asdict(tuning or HyperparameterOptions()),
    )
    workspace = Workspace.open()
    catalog, registry = DatasetCatalog(workspace), ModelRegistry(workspace)
    target = catalog.get_trainable(dataset)
    source_data = catalog.get_trainable(source) if source else None
    parent = registry.resolve_version()
    check_source(registry.load_model(parent), target, source_data, settings)
    with open_flow_runtime(workspace):
        from flows import training

        version = training.onboard(dataset, source, parent, settings, workers)
    return finish_registration(workspace, version, promote)


def train_encoder(
    dataset: str,
    /,
    *,
    backbone: Backbone = "mobilefacenet",
    workers: Workers = None,
    tuning: HyperparameterOptions | None = None,
) -> CommandResult:
    """Train a base encoder from scratch.

    Args:
        dataset: Labelled faces.
        backbone: The architecture. "tiny" is for demos and rehearsals.
    """
    from kithface.store.catalog import DatasetCatalog
    from kithface_cli.runtime.flow_runtime import open_flow_runtime

    settings = TrainingSettings.from_method(
        "base", backbone=backbone, **asdict(tuning or HyperparameterOptions())
    )
    workspace = Workspace.open()
    DatasetCatalog(workspace).get_trainable(dataset)
    with open_flow_runtime(workspace):
        from flows import training

        version = training.train(dataset, settings, workers)
    return finish_registration(workspace, version, False)
