"""Training hyperparameters. Each method is a preset of them."""

from dataclasses import dataclass
from typing import Any, Literal

from kithface.errors import KithfaceError

Method = Literal["fawf", "joint", "finetune", "lwf", "icarl"]
Backbone = Literal["mobilefacenet", "iresnet18", "iresnet34", "iresnet50", "iresnet100", "tiny"]


@dataclass(frozen=True)
class TrainingSettings:
    """The field names are stored, as MLflow parameters."""

    method: Method | Literal["base"] = "fawf"
    backbone: Backbone | None = None
    """The architecture for base training. Other methods start from the parent version."""
    replay: Literal["nothing", "exemplars", "source"] = "exemplars"
    """The training data in addition to the target domain."""
    exemplar_margin: float | None = None
    """The margin h of exemplar selection (MES). None derives it from the data; 0 disables MES."""
    prototypes: bool = True
    """Whether new classes start at their prototypes (PCE) or at random."""
    distillation: float = 0.1
    """The weight λ of the distillation loss (H&S); 0 disables it."""
    temperature: float = 2.0
    anchor: float = 200.0
    """The weight of each exemplar's cosine distance from its embedding by the parent."""
    rehearsal: float = 0.5
    """Each earlier domain's replay samples per epoch, as a fraction of the target's images."""
    scale: float = 64.0
    margin: float = 0.4
    epochs: float | None = None
    """None selects the default of `compute_total_samples`."""
    batch_size: int | None = None
    """The sum over all workers. None derives it from the data size and the hardware."""
    learning_rate: float = 6e-3
    """Adam's peak learning rate, relative to each weight's initial magnitude."""
    weight_decay: float = 0.0
    head_rate: float = 0.3
    """The head's peak learning rate: a class weight's step towards one misclassified sample."""
    negatives: float = 1.0
    """The fraction of the classes outside the batch that each step scores. Lower is faster."""
    test_share: float = 0.25
    """The fraction of identities held out for testing. With 0, the gate cannot pass."""
    seed: int = 0
    compile: bool = False
    """Whether `torch.compile` is applied to the network and the loss."""

    def __post_init__(self) -> None:
        for name in ("temperature", "scale", "epochs", "learning_rate", "negatives"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise KithfaceError(f"{name} must be above 0, not {value}.")
        for name in ("exemplar_margin", "distillation", "anchor", "rehearsal", "margin", "seed"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise KithfaceError(f"{name} must be at least 0, not {value}.")
        for name in ("negatives", "test_share"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise KithfaceError(f"{name} must be a fraction from 0 to 1, not {value}.")
        if self.batch_size is not None and self.batch_size < 2:
            raise KithfaceError(f"batch_size must be at least 2, not {self.batch_size}.")

    @classmethod
    def from_method(cls, method: str, **overrides: Any) -> "TrainingSettings":
        """Returns the preset of `method`, with those `overrides` that are not None."""
        overrides = {name: value for name, value in overrides.items() if value is not None}
        values = {"method": method, **_PRESETS[method], **overrides}
        return cls(**(values if values.get("prototypes", True) else _RANDOM_HEAD | values))

    @property
    def keeps_old_classes(self) -> bool:
        return self.replay != "nothing" or self.distillation > 0

    @property
    def needs_teacher(self) -> bool:
        return self.distillation > 0 or self.anchor > 0

    def compute_total_samples(self, epoch_size: int) -> int:
        """By default a small data set gets up to ten times the epochs, to have enough steps."""
        if self.epochs is not None:
            return max(1, round(self.epochs * epoch_size))
        epochs, min_samples = (20, 20_000) if self.method == "base" else (5, 4_000)
        return max(epochs * epoch_size, min(min_samples, 10 * epochs * epoch_size))


# A randomly initialized head must converge faster than the encoder, or the embeddings collapse.
_RANDOM_HEAD: dict[str, Any] = {"learning_rate": 1e-3, "head_rate": 1.0}
_BASELINE = {"anchor": 0.0, "rehearsal": 0.0, "distillation": 1.0}
_TARGET_ONLY = _BASELINE | {"replay": "nothing", "prototypes": False, "distillation": 0.0}
_PRESETS: dict[str, dict[str, Any]] = {
    "base": _TARGET_ONLY
    | {"backbone": "mobilefacenet", "learning_rate": 0.05, "weight_decay": 0.005, "head_rate": 0.1},
    "fawf": {},
    "joint": _BASELINE | {"replay": "source", "distillation": 0.0},
    "finetune": _TARGET_ONLY,
    "lwf": _BASELINE | {"replay": "nothing", "prototypes": False},
    "icarl": _BASELINE | {"exemplar_margin": 0.0, "prototypes": False},
}
