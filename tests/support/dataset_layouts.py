"""Writes a mapping of paths to contents as an import source. A trailing slash is a directory."""

import zipfile


def write_directory(path, files):
    path.mkdir(exist_ok=True)
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (path / name).mkdir()
        else:
            (path / name).write_bytes(content)
    return path


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path.with_suffix(".zip")


def read_stored_records(import_result):
    """Returns the imported data set's images by key."""
    return {record.key: record.image for record in import_result.dataset.read_records()}
