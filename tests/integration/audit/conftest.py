import pytest

from kithface.adaptation.settings import TrainingSettings
from kithface.datasets.synthetic.degradations import simulate_low_light, simulate_low_resolution
from kithface.operations.promotion import PromotionService
from kithface.workspace import Workspace
from tests.support.cli import CliRunner
from tests.support.model_versions import add_version
from tests.support.synthetic_data import write_synthetic_images


@pytest.fixture(scope="package")
def workspace(tmp_path_factory):
    """Versions 2 and 3 are children of 1, and 4 is a child of 2. Tests must leave it unchanged."""
    directory = tmp_path_factory.mktemp("photos")
    day = write_synthetic_images(directory / "day", range(120))
    night = write_synthetic_images(directory / "<night>", range(200, 240), 4, simulate_low_light)
    far = write_synthetic_images(directory / "far", range(300, 340), 4, simulate_low_resolution)
    workspace = Workspace.open(tmp_path_factory.mktemp("audit"))
    add_version(workspace, day, TrainingSettings.from_method("base", epochs=3))
    for photos, parent in ((night, 1), (far, 1), (far, 2)):
        add_version(workspace, photos, TrainingSettings(epochs=1), parent)
    PromotionService(workspace).reconcile_gallery()
    PromotionService(workspace).promote(2, "<script>alert(1)</script>", "a test")
    CliRunner(workspace.home)("calibrate", "far")
    return workspace
