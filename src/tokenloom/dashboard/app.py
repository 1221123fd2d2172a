"""The server: who may ask, whether the store is still there, and what a failure looks like."""

import base64
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tokenloom import __version__
from tokenloom.dashboard import api, playground, prometheus
from tokenloom.dashboard.pages import HERE, Pages, for_a_page
from tokenloom.errors import InputError, NotFoundError, StorageError, TokenloomError
from tokenloom.machine import cache_folder, write_atomically
from tokenloom.records.base import key_of
from tokenloom.registry.lookup import Catalog
from tokenloom.storage.store import Store

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Under these paths a failure is JSON. Elsewhere it is a page.
_FOR_PROGRAMS = ("api", "vocabulary", "audit", "playground", "metrics")
_HEADERS = {
    # Charts and bars are placed by inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
# The first class that an error belongs to gives its HTTP status.
_HTTP_STATUSES = {NotFoundError: 404, InputError: 400, StorageError: 503, TokenloomError: 500}


def _disk_of(store: Store) -> bytes:
    """The mount point that the store's folder lies under, or would. A remote store has none."""
    if not store.is_local:
        return b""
    folder = os.path.realpath(store.url)
    while not os.path.ismount(folder):
        folder = os.path.dirname(folder)
    return os.fsencode(folder)


class Presence:
    """Tells a store that has vanished, as an unmounted disk does, from one that nobody has made yet.

    A store that goes while the dashboard runs has vanished. After a restart it counts as deleted on purpose,
    unless the disk that held it is no longer mounted.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mark = cache_folder() / "stores" / key_of(store.url) / "disk"
        self._was_seen = False

    def _has_lost_its_disk(self) -> bool:
        with suppress(OSError):
            return self._mark.read_bytes() != _disk_of(self._store)
        return False

    def check(self) -> bool:
        """Whether the store is there. Raises if it has vanished."""
        if self._store.exists():
            if not self._was_seen:
                with suppress(OSError):
                    write_atomically(self._mark, _disk_of(self._store))
            self._was_seen = True
            return True
        vanished = f"The store {self._store.url} has vanished."
        if self._has_lost_its_disk():
            raise StorageError(f"{vanished} Its disk is not mounted. If that is meant, remove {self._mark}.")
        if self._was_seen:
            raise StorageError(f"{vanished} If it was deleted on purpose, restart the dashboard.")
        return False


def _has_token(request: Request, token: str) -> bool:
    """Whether the request gives the token: as a bearer token or, from a browser, as the password."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    offered = given.encode()
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = base64.b64decode(given).partition(b":")[2]
    return secrets.compare_digest(offered, token.encode())


def _host_name(request: Request) -> str:
    """The Host header, without its port and without the brackets of an IPv6 address."""
    host = request.headers.get("host", "").lower()
    return host.rsplit(":", 1)[0].strip("[]")


def _failure(status: int, code: str, message: str, **headers: str) -> Response:
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)


def _refusal(request: Request, token: str | None) -> Response | None:
    """The answer to a request that may not go on, or None if it may."""
    if request.url.path == "/healthz":  # a probe has no token, and asks by any name
        return None
    if token and not _has_token(request, token):
        challenge = {"WWW-Authenticate": 'Basic realm="Tokenloom"'}
        return _failure(401, "unauthorized", "Give the dashboard's token as the password.", **challenge)
    # Without a token, this is what stops a web page from reading the store through a name that it controls.
    if not token and _host_name(request) not in LOOPBACK:
        return _failure(400, "bad_host", "Open the dashboard at localhost, or set TOKENLOOM_DASHBOARD_TOKEN.")
    length = request.headers.get("content-length", "")
    if request.method == "POST" and not (length.isdecimal() and int(length) <= playground.MAX_REQUEST_BYTES):
        return _failure(413, "too_large", playground.TOO_LONG)
    return None


class _HeadAsGet:
    """Treats HEAD as GET, since FastAPI's routes answer only the methods that they list.

    The server leaves the body out.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app({**scope, "method": "GET"} if scope.get("method") == "HEAD" else scope, receive, send)


def create_app(store: Store, token: str | None = None) -> FastAPI:
    """Builds the dashboard's web application. With a token, every request but the health probe must give it."""
    presence = Presence(store)
    pages = Pages(store)
    with suppress(TokenloomError):  # each request says so
        presence.check()

    def require_store(request: Request) -> None:
        if request.url.path not in ("/healthz", "/docs"):
            presence.check()

    needs = [Depends(require_store)]
    # FastAPI's own pages for the API are off, since they load from a CDN.
    app = FastAPI(title="Tokenloom", version=__version__, docs_url=None, redoc_url=None, dependencies=needs)
    app.include_router(api.routes(store))
    app.mount("/static", StaticFiles(directory=HERE / "static", follow_symlink=True))  # an editable install links them

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, token) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    app.add_middleware(_HeadAsGet)
    _add_error_handlers(app, pages)
    _add_service_routes(app, store, pages, presence)
    _add_pages(app, store, pages, has_token=bool(token))
    return app


def _add_error_handlers(app: FastAPI, pages: Pages) -> None:
    """Answers each failure with a page for a person, or with JSON for a program."""

    def page_for(request: Request, status: int, message: str, ends_with_command: bool = False) -> Response | None:
        if request.url.path.split("/")[1] in _FOR_PROGRAMS:
            return None
        html = pages.render("error.html", status=status, message=message, ends_with_command=ends_with_command)
        return HTMLResponse(html, status)

    @app.exception_handler(TokenloomError)
    def explain(request: Request, error: TokenloomError) -> Response:
        status = next(status for kind, status in _HTTP_STATUSES.items() if isinstance(error, kind))
        page = page_for(request, status, for_a_page(error), error.ends_with_command)
        return page or _failure(status, error.code, str(error))

    @app.exception_handler(HTTPException)
    async def unknown_address(request: Request, error: HTTPException) -> Response:
        message = "There is no page at this address." if error.status_code == 404 else error.detail
        page = page_for(request, error.status_code, message)
        return page or await http_exception_handler(request, error)

    @app.exception_handler(RequestValidationError)
    async def wrong_parameter(request: Request, error: RequestValidationError) -> Response:
        page = page_for(request, 400, "The address has a value that makes no sense here.")
        return page or await request_validation_exception_handler(request, error)


def _add_service_routes(app: FastAPI, store: Store, pages: Pages, presence: Presence) -> None:
    """Adds the routes that a page's script, a health probe and Prometheus call."""

    @app.get("/audit/{reference}", include_in_schema=False)
    def audit(reference: str) -> Response:
        return JSONResponse(pages.audit(reference))

    @app.get("/healthz", include_in_schema=False)
    def health() -> Response:
        """It says nothing of the store but whether that answers."""
        try:
            presence.check()
        except TokenloomError as error:
            return JSONResponse({"ok": False, "status": error.code}, 503)
        return JSONResponse({"ok": True, "status": "ok"})

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(prometheus.exposition(store), media_type=CONTENT_TYPE_LATEST)


def _add_pages(app: FastAPI, store: Store, pages: Pages, *, has_token: bool) -> None:
    """Adds the routes that answer with HTML."""

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        address = str(request.base_url).rstrip("/")
        domains = []
        with suppress(TokenloomError):  # this page needs no store
            domains = Catalog(store).domains()
        example = {"address": address, "domain": next(iter(domains), "medical"), "has_token": has_token}
        return HTMLResponse(pages.render("docs.html", schema=app.openapi(), **example))

    by_path: dict[str, Callable[..., str]] = {
        "/": pages.overview,
        "/domains/{name}": pages.domain,
        "/domains/{name}/versions/{number}": pages.version,
        "/compare": pages.compare,
    }
    for path, page in by_path.items():
        app.add_api_route(path, page, response_class=HTMLResponse, include_in_schema=False)


def serve(store: Store, host: str, port: int, token: str | None) -> None:
    """Serves the dashboard until it is stopped. On any address but this machine's own, it needs a token."""
    if host not in LOOPBACK and not token:
        raise InputError(f"On {host}, others could read the store. Set TOKENLOOM_DASHBOARD_TOKEN to a long secret.")
    store.exists()  # raises now if the store cannot be reached or read
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
    host_in_url = f"[{host}]" if is_ipv6 else host
    print(f"The dashboard of {store.url} is at http://{host_in_url}:{port}", flush=True)
    config = uvicorn.Config(create_app(store, token), log_level="warning", h11_max_incomplete_event_size=1 << 20)
    uvicorn.Server(config).run([listener])
