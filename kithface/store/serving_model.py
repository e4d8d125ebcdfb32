"""What serving needs of a model version. Reading it does not import MLflow."""

import json
from typing import TYPE_CHECKING, NamedTuple

from kithface.encoders.encoder import Encoder
from kithface.errors import KithfaceError
from kithface.gallery import Impostors

if TYPE_CHECKING:
    from kithface.common.storage_path import StoragePath


class ServingModel(NamedTuple):
    version: int
    space: str
    encoder_file: str
    """Relative to the storage."""
    impostors: tuple[Impostors, ...] = ()
    """As measured on each of its domains' test people. A pretrained encoder has none."""

    @classmethod
    def from_json(cls, text: str) -> ServingModel:
        version, space, encoder_file, impostors = json.loads(text)
        return cls(version, space, encoder_file, tuple(Impostors(*values) for values in impostors))

    def to_json(self) -> str:
        return json.dumps(self)

    def load_encoder(self, storage: StoragePath) -> Encoder:
        encoder = Encoder.from_onnx((storage / self.encoder_file).read_bytes())
        if encoder.space != self.space:
            raise KithfaceError(
                f"Version {self.version} has been altered. See `kithface audit verify`."
            )
        return encoder
