import pytest

from kithface.vision.detect import Detector
from tests.support.shared_data import DETECTOR_FILE


@pytest.fixture(scope="package")
def detector(shared):
    return Detector(DETECTOR_FILE.read_bytes())
