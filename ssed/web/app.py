"""The static files and the API routes. Every route is a JSON POST, except file transfers."""

import json
import mimetypes
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from ssed.config import Settings, build_config, read_settings
from ssed.errors import ConfigError, SsedError, format_error
from ssed.inference.detector_file import DETECTOR_FILE_NAME
from ssed.review.sampling import draw_sample_item, find_adjacent_item, find_least_certain_item
from ssed.review.session import ReviewSession
from ssed.review.work_directory import Selection
from ssed.web import schemas, views
from ssed.web.directories import check_upload_size
from ssed.web.workspace import DetectionJob, TrainingJob, Workspace

# The Windows registry often has other types, with which a browser rejects the file.
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
RESERVED_KEYS = ("OUTPUT_DIR", "DATASET_DIR", "INPUT.NAME", "LABELS.REVIEWS")
PATH_KEYS = ("LABELS.DEPLOYMENTS", "MODEL.INIT")
RUN_NAME_PATTERN = re.compile(r"\w([\w .-]{0,78}\w)?")


class AsciiJsonResponse(JSONResponse):
    """ASCII escapes can hold file names that are not valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def build_app(workspace: Workspace, upload_limit: int) -> FastAPI:
    app = FastAPI(openapi_url=None)  # the OpenAPI pages would load scripts from the internet
    for error_type in (SsedError, OSError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error_type, _build_error_response)
    app.include_router(_build_router(workspace, upload_limit), prefix="/api")
    app.include_router(_build_session_router(workspace), prefix="/api/sessions/{key}")
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _build_router(workspace: Workspace, upload_limit: int) -> APIRouter:
    router, directories = APIRouter(), workspace.directories

    @router.post("/setup")
    def get_setup() -> Response:
        detectors = list(map(directories.describe_path, directories.find_detectors()))
        log_path = workspace.work.reviews.path
        return AsciiJsonResponse({"detectors": detectors, "upload_limit": upload_limit, "reviews_path": str(log_path)})

    @router.post("/status")
    def get_status() -> Response:
        return AsciiJsonResponse(workspace.get_status())

    @router.post("/browse")
    def list_directory(body: schemas.BrowseRequest) -> Response:
        return AsciiJsonResponse(directories.list_directory(body.directory))

    @router.put("/uploads")
    async def upload_file(name: str, request: Request) -> Response:
        check_upload_size(name, int(request.headers.get("content-length", 0)), upload_limit)
        path = await directories.receive_upload(name, request.stream(), upload_limit)
        return AsciiJsonResponse(directories.describe_path(path))

    @router.post("/detection")
    def start_detection(body: schemas.DetectRequest) -> Response:
        workspace.start_job("detection", DetectionJob(workspace, Selection(body.detector, body.audio)))
        return get_status()

    @router.post("/training")
    def start_training(body: schemas.TrainRequest) -> Response:
        with workspace.lock:
            settings = _build_training_settings(workspace, body)
        workspace.start_job("training", TrainingJob(settings, directories))
        return get_status()

    @router.post("/{job_type}/cancel")
    def cancel_job(job_type: str) -> Response:
        if job := workspace.jobs.get(job_type):
            job.cancel()
        return get_status()

    return router


def _build_session_router(workspace: Workspace) -> APIRouter:
    router, directories, recorder = APIRouter(), workspace.directories, workspace.work.recorder
    Session = Annotated[ReviewSession, Depends(workspace.get_session)]  # noqa: N806

    @router.post("/info")
    def get_info(session: Session) -> Response:
        detector = directories.describe_path(session.detector.path)
        audio = [directories.describe_path(Path(path)) for path in workspace.audio_paths]
        return AsciiJsonResponse(views.describe_session(session) | {"detector": detector, "audio": audio})

    @router.post("/classes")
    def get_classes(session: Session) -> Response:
        return AsciiJsonResponse(views.describe_classes(session))

    @router.post("/threshold")
    def set_threshold(session: Session, body: schemas.ThresholdRequest) -> None:
        with workspace.lock:
            session.set_threshold(body.label, body.threshold)
            workspace.work.save_thresholds(session)

    @router.post("/view")
    def get_view(session: Session, body: schemas.ViewRequest) -> Response:
        return AsciiJsonResponse(views.describe_view(session, body))

    @router.post("/spectrogram")
    def get_spectrogram(session: Session, body: schemas.SpectrogramRequest) -> Response:
        path = directories.check_path(session.check_audio(body.recording_index))
        return Response(views.render_spectrogram(path, body), media_type="application/octet-stream")

    @router.get("/audio")
    def get_audio(session: Session, query: Annotated[schemas.AudioRequest, Query()]) -> Response:
        path = directories.check_path(session.check_audio(query.recording_index))
        return Response(views.render_audio(path, query), media_type="audio/wav")

    @router.post("/adjacent")
    def get_adjacent_item(session: Session, body: schemas.AdjacentItemRequest) -> Response:
        item = find_adjacent_item(session, body.recording_index, body.labels, body.after, body.backwards)
        return AsciiJsonResponse(item and views.describe_item(item))

    @router.post("/next")
    def get_next_item(session: Session, body: schemas.NextItemRequest) -> Response:
        with workspace.lock:  # the threshold is part of a sample's name, so it must not change during the draw
            item = (draw_sample_item if body.order == "sample" else find_least_certain_item)(session, body.label)
        return AsciiJsonResponse(item and views.describe_item(item))

    @router.post("/decide")
    def record_decision(session: Session, body: schemas.DecisionRequest) -> Response:
        with workspace.lock:
            visible = body.visible_labels, body.visible_ids
            item = recorder.record_decision(session, body.to_item(), body.status, body.client_id, *visible)
        return AsciiJsonResponse(views.describe_item(item))

    @router.post("/undo")
    def undo_decision(session: Session, body: schemas.UndoRequest) -> Response:
        with workspace.lock:
            return AsciiJsonResponse(views.describe_item(recorder.undo_decision(session, body.client_id)))

    @router.get("/download/{output_format}")
    def download_labels(session: Session, output_format: str, reviewed: bool = False) -> Response:
        with ExitStack() as stack:  # written before the response starts, so that an error reaches the page
            file = stack.enter_context(TemporaryFile(dir=directories.work))
            session.write_archive(file, output_format, reviewed)
            stack.pop_all()

        def iter_chunks() -> Iterator[bytes]:
            with file:
                file.seek(0)
                yield from iter(lambda: file.read(1 << 20), b"")

        headers = {"Content-Disposition": f'attachment; filename="detections-{output_format}.zip"'}
        return StreamingResponse(iter_chunks(), headers=headers, media_type="application/zip")

    return router


def _build_training_settings(workspace: Workspace, request: schemas.TrainRequest) -> Settings:
    """Return the default recipe with the request's overrides, after checking every path that training will read."""
    directories, reviews = workspace.directories, workspace.work.reviews
    if not RUN_NAME_PATTERN.fullmatch(request.name):
        raise SsedError("give the detector a name of letters, digits, spaces and hyphens")
    if ((run_directory := directories.work / "runs" / request.name) / DETECTOR_FILE_NAME).exists():
        raise SsedError(f"there is a detector named {request.name!r} already; choose another name")
    overrides = [token for line in request.settings.splitlines() for token in line.strip().split(None, 1)]
    settings = read_settings("default", overrides)
    for key in settings.keys() & RESERVED_KEYS:
        raise ConfigError(f"{key} is set by the page; leave it out")
    if settings.get("PLUGINS"):
        raise ConfigError("PLUGINS run code, which the page does not start; use ssed train")
    for path in filter(None, [*map(settings.get, PATH_KEYS), *settings.get("INPUT.BACKGROUND", ())]):
        directories.check_tree(path)
    if Path(settings.get("MODEL.INIT") or "").suffix.lower() in (".yaml", ".yml"):  # a config can name any path
        raise ConfigError("MODEL.INIT must be a detector file or a run folder here, not a config")
    settings |= {"DATASET_DIR": str(directories.check_tree(request.data_directory)), "OUTPUT_DIR": str(run_directory)}
    if request.with_reviews and reviews:
        for fingerprint, recording_path in reviews.recordings.items():
            if reviews.get_state(fingerprint).decisions and recording_path.exists():
                directories.check_path(recording_path)
        settings["LABELS.REVIEWS"] = str(reviews.path)
    if request.same_classes and workspace.session:
        settings["MODEL.CLASSES"] = workspace.session.detector.classes
    if request.class_directories:
        settings["LABELS.CLASS_DIRECTORIES"] = True
    build_config(settings)  # validates now, without the seconds that the child takes to import torch
    return settings


def _build_error_response(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        return AsciiJsonResponse({"error": error.errors()[0]["msg"].removeprefix("Value error, ")}, 400)
    return AsciiJsonResponse({"error": format_error(error)}, 400)
