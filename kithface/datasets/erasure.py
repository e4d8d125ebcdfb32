"""Erases one identity from a stored data set, in place and atomically."""

from kithface.datasets.shards import Dataset, swap_remove, write_manifest, write_shard
from kithface.ownership import remove_written_files


def erase_label(dataset: Dataset, label: int) -> Dataset:
    """The replaced files remain until `delete_unreferenced_files` is called."""
    identities, erased_labels = dataset.read_identities(), (*dataset.erased, label)
    last_label, shards = len(identities) - 1, []
    for index, shard in enumerate(dataset.shards):
        if not {label, last_label} & set(shard.read_labels().tolist()):
            shards.append(shard)
        elif remaining := [record for record in shard.read_records() if record.label != label]:
            relabeled = [r._replace(label=label) if r.label == last_label else r for r in remaining]
            shards.append(write_shard(dataset.location, index, relabeled, len(erased_labels)))
    return write_manifest(dataset.location, swap_remove(identities, label), shards, erased_labels)


def delete_unreferenced_files(dataset: Dataset) -> None:
    """Deletes the files that the manifest does not list, and their cached features."""
    shard_names = (shard.location.name for shard in dataset.shards)
    referenced_names = {"manifest.json", dataset.names_file.name, *shard_names}
    remove_written_files(
        dataset.location, lambda file: file.name.removeprefix("flipped-") in referenced_names
    )
