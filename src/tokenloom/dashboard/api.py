"""The JSON API. Routes under /api are public; the others serve the pages' scripts."""

import io
import zipfile
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from fastapi.responses import JSONResponse, Response

from tokenloom.api.registry import Registry
from tokenloom.dashboard import playground
from tokenloom.dashboard.store_view import StoreView
from tokenloom.errors import NotFoundError
from tokenloom.maintenance import status
from tokenloom.registry import artifacts
from tokenloom.registry.lookup import Catalog
from tokenloom.storage.store import Store

_MEDIA_TYPES = {"json": "application/json", "model": "application/octet-stream"}  # any other file is plain text


def routes(store: Store) -> APIRouter:
    """Builds the routes that answer with a store's data and files."""
    router = APIRouter()
    catalog = Catalog(store)
    registry = Registry(store.url)

    @router.get("/api/domains")
    def list_domains() -> list[dict[str, Any]]:
        """Each domain's `name`, number of `versions`, and `aliases`."""
        return catalog.overview()

    @router.get("/api/status")
    def show_status() -> dict[str, Any]:
        """Each domain's problems, recommendation and drift, as `tokenloom status --json` prints them."""
        return status.status(store).to_dict()

    @router.get("/api/domains/{name}/versions")
    def list_versions(name: str) -> list[dict[str, Any]]:
        """A domain's versions, the oldest first, each as `tokenloom show --json` prints it, less the verdict."""
        return [version.to_dict() for version in catalog.versions(name)]

    @router.get("/api/domains/{name}/runs")
    def list_runs(name: str, limit: Annotated[int | None, Query(ge=1)] = None) -> list[dict[str, Any]]:
        """A domain's runs, the newest first, failed and unchanged ones too."""
        return [run.to_dict() for run in registry.runs(name, limit=limit)]

    @router.get("/api/domains/{name}/history")
    def list_alias_moves(name: str) -> list[dict[str, Any]]:
        """Who moved which alias or withdrew which version, when and why, the oldest first."""
        return [move.to_dict() for move in registry.history(name)]

    @router.get("/api/resolve/{reference}")
    def resolve(reference: str) -> dict[str, Any]:
        """The version that `medical`, `medical@staging` or `medical@v3` means now. `files` has each file's SHA-256."""
        return catalog.resolve(reference).to_dict()  # never a folder of the server's

    @router.get("/api/files/{reference}/{file}", response_class=Response)
    def download(reference: str, file: str) -> Response:
        """One file of a version, such as `tokenizer.json`, checked against its digest."""
        manifest = catalog.usable(reference)
        digests = manifest.artifact.files
        if file not in digests:
            raise NotFoundError(f"{manifest.ref} has only {', '.join(digests)}.")
        extension = file.rpartition(".")[2]
        return Response(
            artifacts.get_file(store, manifest.artifact, file),
            headers={"ETag": f'"{digests[file]}"'},
            media_type=_MEDIA_TYPES.get(extension, "text/plain"),
        )

    @router.get("/download/{reference}.zip", include_in_schema=False)
    def folder(reference: str) -> Response:
        manifest = catalog.usable(reference)
        buffer = io.BytesIO()
        name = f"{manifest.domain}-v{manifest.version}"
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in manifest.artifact.files:
                archive.writestr(f"{name}/{file}", artifacts.get_file(store, manifest.artifact, file))
        headers = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
        return Response(buffer.getvalue(), headers=headers, media_type="application/zip")

    @router.get("/vocabulary/{name}", include_in_schema=False)
    def vocabulary(name: str) -> Response:
        return JSONResponse(StoreView(store).vocabulary(name))

    @router.post("/playground", include_in_schema=False)
    def tokenize(tokenizer: Annotated[str, Body()], text: Annotated[str, Body()]) -> playground.TokenizedText:
        _, bundle, _ = StoreView(store).find(tokenizer)
        return playground.tokenize(bundle, text)

    return router
