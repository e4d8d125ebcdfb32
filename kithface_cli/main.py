"""The `kithface` command."""

import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Annotated, Any, NoReturn

from cyclopts import App, Group, Parameter

from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli import terminal
from kithface_cli.commands import (
    audit,
    backups,
    cameras,
    data,
    decisions,
    evaluation,
    gallery,
    models,
    schedules,
    services,
    thresholds,
    tokens,
    training,
    webhooks,
)
from kithface_cli.demo.command import run_demo
from kithface_cli.formatting import convert_for_json


def _get_version() -> str:
    from importlib.metadata import version

    return version("kithface")


app = App(
    name="kithface",
    version=_get_version,
    help="Face identification that stays accurate when the cameras change.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.suppress_keyboard_interrupt = app.meta.suppress_keyboard_interrupt = False  # `main` reports it
_SECTIONS: dict[str, dict[str, Any]] = {
    "Try it": {"demo": run_demo},
    "Models": {
        "model": models.app,
        "data": data.app,
        "onboard": training.onboard_dataset,
        "schedule": schedules.app,
        "train": training.train_encoder,
        "evaluate": evaluation.evaluate_version,
        "audit": audit.app,
    },
    "Services": {
        "up": services.start_services,
        "down": services.stop_services,
        "status": services.get_status,
        "token": tokens.app,
        "backup": backups.back_up_workspace,
        "restore": backups.restore_workspace,
    },
    "People": {
        "enroll": gallery.enroll_person,
        "identify": gallery.identify_file,
        "people": gallery.list_people,
        "thresholds": thresholds.list_thresholds,
        "calibrate": thresholds.calibrate_threshold,
        "review": gallery.review_decision,
        "heal": gallery.heal_gallery,
        "export": gallery.export_person,
        "forget": gallery.forget_person,
    },
    "Cameras": {
        "camera": cameras.app,
        "decisions": decisions.list_decisions,
        "webhook": webhooks.app,
    },
}
for _title, _commands in _SECTIONS.items():
    _group = Group.create_ordered(_title)
    for _name, _command in _commands.items():
        if isinstance(_command, App):
            _command.group = (_group,)
            app.command(_command, name=_name)
        else:
            app.command(_command, name=_name, group=_group)


@app.meta.default
def _run_command(
    *arguments: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    as_json: Annotated[bool, Parameter(name="--json", help="Print one JSON value.")] = False,
) -> None:
    result = app(arguments)
    if isinstance(result, terminal.CommandResult):
        print(json.dumps(result.data, default=convert_for_json) if as_json else result.text)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app.meta()
    except KithfaceError as error:
        _exit_with_error(str(error))
    except KeyboardInterrupt:
        _exit_with_error("Interrupted.", 130)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        message = f"{summary} This is a fault in Kithface"
        with suppress(KithfaceError, OSError):  # KITHFACE_HOME may not be a workspace
            log_file = Workspace.open().ensure_directory("logs") / "crash.log"
            log_file.write_text(traceback.format_exc())
            message += f"; the details are in {log_file}"
        _exit_with_error(f"{message}.")


def _exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    terminal.print_message(f"Error: {message}")
    sys.exit(exit_code)
