"""The web page and the interactive docs. Both are static, and load nothing from another host."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles

from tuwen.api.guard import TheService

FOLDER = Path(__file__).parents[1] / "web"
# Without no-cache, a browser would mix two versions' modules after an upgrade.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS | {"Content-Security-Policy": _POLICY})
        return response


def add_to(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def front_page(service: TheService) -> Response:
        public = service.settings.public_url
        photos = f"{public.scheme}://{public.host}:{public.port}" if public else ""
        return _html("index.html", f"img-src 'self' blob: {photos}")

    @app.get("/docs", include_in_schema=False)
    async def interactive_docs() -> Response:
        return _html("docs.html", "img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'")

    app.mount("/static", _Files(directory=FOLDER))
    app.mount("/swagger-ui", _Files(packages=[("fastapi_offline", "static")]))


def _html(name: str, allowed: str) -> Response:
    policy = {"Content-Security-Policy": f"{_POLICY}; {allowed}"}
    return FileResponse(FOLDER / name, headers=_HEADERS | policy)
