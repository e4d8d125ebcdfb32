"""Decodes a shard's images, and identifies the record if one is damaged."""

import re

from kithface.datasets.shards import Shard
from kithface.errors import KithfaceError
from kithface.vision.crops import Image, decode_face


def decode_shard_image(shard: Shard, row_index: int, image: bytes) -> Image:
    try:
        return decode_face(image)
    except KithfaceError:
        [record] = shard.read_records([row_index])
        # This error is logged, and every key except a RecordIO key contains a person's name.
        origin = f" (record {record.key})" if re.fullmatch(r"\d+/\d+", record.key) else ""
        raise KithfaceError(
            f"A stored face is damaged: row {row_index} of {shard.location.path}{origin} cannot be "
            "decoded. Import the data set again, which skips such images."
        ) from None
