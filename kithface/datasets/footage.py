"""Recognizes the data sets that `calibrate` makes from footage. They hold passers-by."""

import re

from kithface.datasets.shards import Dataset, NamedDataset

BACKGROUND_NAME = "background"
"""The name of a data set that `calibrate` imports, before any camera's name."""


def format_passer_by_name(index: int) -> str:
    return f"passer-by {index:04}"


def is_footage(data: NamedDataset) -> bool:
    return data.name.casefold().startswith(BACKGROUND_NAME) and has_only_passers_by(data.dataset)


def has_only_passers_by(dataset: Dataset) -> bool:
    names = dataset.read_identities()
    return bool(names) and all(re.fullmatch(r"passer-by \d{4,}", name) for name in names)
