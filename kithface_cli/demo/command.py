from pathlib import Path

from kithface.common.temporary import create_temporary_directory
from kithface.errors import KithfaceError
from kithface_cli.terminal import CommandResult


def run_demo(
    *,
    photos: Path | None = None,
    encoder: Path | None = None,
    detector: Path | None = None,
    workspace: Path | None = None,
) -> CommandResult:
    """Run the whole job, in a workspace of its own. By default on generated faces, offline.

    Args:
        photos: A directory or zip file of real photos, one subdirectory a person: at least 16.
        encoder: A pretrained encoder. With --photos, the default is to download SFace.
        detector: A YuNet file. With --photos, the default is to download it.
        workspace: Keep the demo's workspace in this new directory. By default it is deleted.
    """
    from kithface_cli.demo.scenario import Demo

    if workspace and workspace.exists() and any(workspace.iterdir()):
        raise KithfaceError(f"{workspace} is not empty. The demo needs a new directory.")
    for path in filter(None, (photos, encoder, detector)):
        path.stat()
    with create_temporary_directory() as scratch:
        demo = Demo(workspace or scratch / "workspace", scratch)
        return demo.run(photos, encoder, detector)
