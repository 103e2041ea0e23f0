"""MONAI Label's endpoints on loopback, closed to web pages."""

import json
import logging
import os
import shutil
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

from monai_breast.data.manifest import describe_rows
from monai_breast.data.outputs import locked
from monai_breast.errors import InputError
from monai_breast.serving.label.installation import require_installed
from monai_breast.serving.label.options import LabelOptions
from monai_breast.serving.label.worklist import UnknownImage, Worklist

_HOST = "127.0.0.1"


def serve(options: LabelOptions, port: int) -> None:
    """Until it is interrupted."""
    require_installed()
    _configure(options)
    from monailabel.interfaces.utils.app import app_instance  # it reads its settings on import
    from monailabel.utils.async_tasks.task import AsyncTask

    logging.getLogger("monailabel").setLevel(logging.WARNING)  # it logs requests, which hold case ids
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server((_HOST, port)))
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another --port."
            ) from error
        app = app_instance()
        if app.assistant.model():
            app.assistant.predictor()
        worklist = app.worklist
        worklist.folder.claim()
        stack.enter_context(locked(options.folder))
        shutil.rmtree(worklist.scratch, ignore_errors=True)  # a killed server's images may be out of date
        worklist.scratch.mkdir()
        stack.callback(shutil.rmtree, worklist.scratch, ignore_errors=True)
        stack.callback(app.assistant.close)
        stack.callback(AsyncTask.stop, "train")
        worklist.write_manifest()
        _tell_of_unused_boxes(worklist)
        _tell_of_training()
        app.server_mode(True)
        print(
            f"{len(worklist.submitted())} of {len(worklist.cases)} lesions submitted. "
            f"Train on {worklist.folder.manifest_path}\n"
            f"MONAI Label is at http://{_HOST}:{listener.getsockname()[1]} until Ctrl+C.",
            flush=True,
        )
        uvicorn.Server(uvicorn.Config(_endpoints(), log_level="warning")).run([listener])


def _tell_of_unused_boxes(worklist: Worklist) -> None:
    if worklist.moved:
        rows = describe_rows(sorted(worklist.cases[name]["rows"][0] for name in worklist.moved))
        print(f"The boxes of {rows} were drawn on other scans. They are kept but not used, so draw those again.")
    if others := worklist.folder.count_others(worklist.cases):
        print(f"{others} cases that are not in this manifest have boxes here. They are kept but not used.")


def _tell_of_training() -> None:
    """MONAI Label logs its training process's output. Slicer shows next to nothing of how that ended."""
    handler, logger = logging.StreamHandler(), logging.getLogger("task_train")
    handler.addFilter(lambda record: record.getMessage().startswith(("Error: ", "Trained: ")))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _configure(options: LabelOptions) -> None:
    """In the environment, which MONAI Label's training process inherits. That process needs a PYTHONPATH."""
    os.environ.setdefault("PYTHONPATH", "")
    os.environ.update(
        MONAI_LABEL_APP_DIR=str(Path(__file__).parent),
        MONAI_LABEL_APP_CONF=options.model_dump_json(),
        MONAI_LABEL_SESSIONS="false",
        MONAI_LABEL_AUTO_UPDATE_SCORING="false",
    )


def _endpoints() -> FastAPI:
    """MONAI Label's own app allows every origin unless it is given one, and adds a proxy, uploads and model files."""
    from monailabel.endpoints import activelearning, datastore, infer, info, train

    api = FastAPI(openapi_url=None)
    for module in (info, infer, datastore, activelearning, train):
        api.include_router(module.router)
    api.add_middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])  # against DNS rebinding

    @api.middleware("http")
    async def refuse_pages(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """Without CORS a page could not read a reply, but it could still post."""
        if "origin" in request.headers:
            return JSONResponse({"detail": "Web pages cannot use this server."}, 403)
        return await answer(request)

    @api.exception_handler(InputError)
    @api.exception_handler(json.JSONDecodeError)
    @api.exception_handler(OSError)
    def explain(_: Request, error: Exception) -> Response:
        status = 404 if isinstance(error, UnknownImage) else 507 if isinstance(error, OSError) else 400
        return JSONResponse({"detail": str(error)}, status)

    return api
