"""Lists the public interface, one entry per line.

`python -m tests.release.interface` adds new entries to the snapshot. It removes none.
"""

import dataclasses
import inspect
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from pydantic import BaseModel

import kithface
from kithface import errors, gallery, schema
from kithface.config import Config
from kithface.store.database import open_database
from kithface.workspace import Workspace
from kithface_cli.main import app
from serving.api.app import create_api
from serving.api.authorization import OwnerToken

SNAPSHOT_FILE = Path(__file__).with_name("interface.txt")
_PROSE_KEYS = {"description", "summary", "title", "info"}


def list_interface_entries():
    global_flags = (f"command kithface {flag}" for flag in _list_flags(app.meta))
    return {
        *global_flags,
        *_list_command_entries(app),
        *_list_http_entries(),
        *_list_python_entries(),
    }


def _list_flags(command):
    arguments = command.assemble_argument_collection(default_parameter=app.default_parameter)
    return [name for argument in arguments for name in argument.names if name.startswith("--")]


def _list_signature_entries(prefix, function):
    """A new required parameter changes the first entry, so it does not count as an addition."""
    parameters = inspect.signature(function).parameters.values()
    yield f"{prefix} requires {[p.name for p in parameters if p.default is p.empty]}"
    for index, parameter in enumerate(parameters):
        if parameter.kind == parameter.KEYWORD_ONLY:
            yield f"{prefix} takes {parameter.name}"
        else:
            yield f"{prefix} takes {parameter.name} at index {index}"


def _list_command_entries(command, path="kithface"):
    if command.default_command:
        arguments = command.assemble_argument_collection(default_parameter=app.default_parameter)
        yield f"command {path} requires {[a.name for a in arguments if a.required]}"
        yield from (f"command {path} {flag}" for flag in _list_flags(command))
        for argument in arguments:
            if argument.index is not None:
                yield f"command {path} takes {argument.name} at index {argument.index}"
            for choice in argument.get_choices() or ():
                yield f"command {path} {argument.name}={choice}"
    for name in command:
        if not name.startswith("-"):
            yield from _list_command_entries(command[name], f"{path} {name}")


def _list_http_entries():
    with TemporaryDirectory() as home:
        workspace = Workspace.open(Path(home))
        # The schema depends on the routes' signatures alone, so no actor is started.
        dependencies = SimpleNamespace(
            workspace=workspace,
            engine=open_database(workspace),
            gallery_writes=None,
            model_admin=None,
        )
        document = create_api(dependencies, OwnerToken.from_workspace(workspace)).openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            prefix, parameters = f"http {method.upper()} {path}", operation.pop("parameters", [])
            yield f"{prefix} requires {sorted(p['name'] for p in parameters if p['required'])}"
            operation |= {f"{p['in']}:{p['name']}": p["schema"] for p in parameters}
            yield from _flatten_json(prefix, operation)
    for name, model in document["components"]["schemas"].items():
        if name.startswith("Body_") or name in ("Judgement", "Promotion"):
            yield f"http {name} requires {sorted(model.pop('required', []))}"
        yield from _flatten_json(f"http {name}", model)


def _flatten_json(prefix, value, is_field_map=False):
    if isinstance(value, dict):
        for key, child in value.items():
            if is_field_map or key not in _PROSE_KEYS:
                yield from _flatten_json(f"{prefix} {key}", child, key == "properties")
    elif isinstance(value, list):
        for item in value:
            yield from _flatten_json(prefix, item)
    else:
        yield f"{prefix} = {json.dumps(value)}"


def _list_python_entries():
    yield from (f"setting KITHFACE_{name.upper()}" for name in Config.model_fields)
    for module in (kithface, gallery, schema, errors):
        names = getattr(module, "__all__", None) or [
            name
            for name, value in vars(module).items()
            if inspect.isclass(value) and value.__module__ == module.__name__
        ]
        for name in names:
            yield from _list_object_entries(
                f"python {module.__name__}.{name}", getattr(module, name)
            )


def _list_object_entries(prefix, value):
    yield prefix
    if inspect.isfunction(value):
        yield from _list_signature_entries(prefix, value)
    elif inspect.isclass(value) and issubclass(value, BaseModel):
        yield from (f"{prefix}.{field}" for field in value.model_fields)
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"{prefix} extends {base.__name__}" for base in value.__mro__[1:-3])
    elif inspect.isclass(value):
        if dataclasses.is_dataclass(value):
            yield from (f"{prefix}.{field.name}" for field in dataclasses.fields(value))
        for name, member in vars(value).items():
            if name == "__init__" or not name.startswith("_"):
                yield from _list_object_entries(
                    f"{prefix}.{name}", getattr(member, "__func__", member)
                )


if __name__ == "__main__":
    SNAPSHOT_FILE.touch()
    entries = list_interface_entries() | set(SNAPSHOT_FILE.read_text().splitlines())
    SNAPSHOT_FILE.write_text("".join(f"{entry}\n" for entry in sorted(entries)))
