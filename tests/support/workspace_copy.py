import shutil

from kithface.store.sqlite_files import copy_database


def copy_workspace(source, destination):
    """SQLite copies the databases: closing such a file would release this process's locks on it."""
    ignore = shutil.ignore_patterns("*.db", "*.db-*")
    shutil.copytree(source, destination, ignore=ignore, dirs_exist_ok=True)
    for file in source.glob("*.db"):
        copy_database(file, destination / file.name)
    return destination
