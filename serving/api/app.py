"""Assembles the routes, the console and the middleware."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from kithface import errors
from serving.api.authentication import AuthenticationMiddleware
from serving.api.authorization import OwnerToken, create_authenticator
from serving.api.request_limits import RequestLimitMiddleware
from serving.api.routes.cameras import create_camera_routes, create_frame_routes
from serving.api.routes.decisions import create_decision_routes
from serving.api.routes.identify import create_identify_routes
from serving.api.routes.log import create_log_routes
from serving.api.routes.models import create_model_routes
from serving.api.routes.people import create_people_routes
from serving.api.routes.thresholds import create_threshold_routes
from serving.matcher.dependencies import ApiDependencies

_CONSOLE_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _ConsoleFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_CONSOLE_HEADERS)
        return response


def create_api(dependencies: ApiDependencies, owner_token: OwnerToken) -> FastAPI:
    workspace, engine = dependencies.workspace, dependencies.engine
    # The interactive pages are off because they load their scripts from outside.
    app = FastAPI(
        title="Kithface",
        version=version("kithface"),
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    console_directory = Path(__file__).parents[1] / "console"
    console_paths = {"/", *(f"/{file.name}" for file in console_directory.iterdir())}

    def is_public(scope: Scope) -> bool:
        """The console's own files hold no data, and a browser needs them to ask for a token."""
        return scope.get("method") in ("GET", "HEAD") and scope["path"] in {
            "/v1/health",
            *console_paths,
        }

    app.add_middleware(RequestLimitMiddleware, workspace.config.requests_per_second)
    app.add_middleware(
        AuthenticationMiddleware, create_authenticator(engine, owner_token), "Bearer", is_public
    )

    @app.exception_handler(errors.KithfaceError)
    async def handle_kithface_error(_: Request, error: errors.KithfaceError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, error.status)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        # The default response repeats the request, and with it any camera's password.
        details = [
            {key: detail[key] for key in ("loc", "msg", "type")} for detail in error.errors()
        ]
        return JSONResponse({"detail": details}, 422)

    @app.get("/v1/health", name="health")
    async def get_health() -> dict[str, bool]:
        return {"ok": True}

    # A route's `name` is part of its public OpenAPI operationId.
    router = APIRouter(prefix="/v1", dependencies=[Depends(HTTPBearer())])
    for routes in (
        create_identify_routes(dependencies),
        create_people_routes(dependencies),
        create_decision_routes(engine, dependencies.gallery_writes),
        create_camera_routes(dependencies),
        create_threshold_routes(dependencies),
        create_model_routes(dependencies.model_admin),
        create_log_routes(engine),
    ):
        router.include_router(routes)
    app.include_router(router)
    app.include_router(create_frame_routes(engine), prefix="/v1")
    files = _ConsoleFiles(directory=console_directory, html=True)
    for page in console_paths:
        app.router.add_route(page, files, ["GET"], include_in_schema=False)  # type: ignore[arg-type]
    return app
