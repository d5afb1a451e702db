"""An exam over HTTP. It is for load tests and pilots: it checks nobody's identity."""

import gc
import os
import socket
from typing import Annotated

import uvicorn
from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from cat_sim.data.readers.answers.model_coding import score_of
from cat_sim.errors import InputError
from cat_sim.live.exam import Answer, Exam
from cat_sim.live.requirements import allow_many_sockets

MAX_BODY_BYTES = 1_000_000
_KEEP_ALIVE_SECONDS = 75  # Longer than most students think, so that they keep their connection.
BACKLOG = 4096
_EXAMPLE = '{"student": "ann", "answers": [{"item": "Q7", "score": 1}]}'

_Id = Annotated[str, Field(min_length=1, max_length=1000, coerce_numbers_to_str=True)]
_Value = Annotated[str, Field(max_length=1000)] | StrictBool | int | float | None


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")
    item: _Id
    score: Annotated[int, Field(strict=True)] | None = None
    response: _Value = None


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")
    student: _Id
    answers: list[_Answer] = []
    covariates: Annotated[dict[_Id, _Value], Field(max_length=100)] = {}


def application(exam: Exam) -> Starlette:
    """Build the web application, which has `GET /health` and `POST /next`."""

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    # Not in a thread: the work is all CPU, so one request at a time is fastest, and is one queue.
    async def next_items(request: Request) -> JSONResponse:
        body = _parse_body(await _read_body(request))
        try:
            answers = [_score(exam, one, place) for place, one in enumerate(body.answers)]
            reply = exam.reply(body.student, answers, body.covariates)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        return JSONResponse(reply)

    async def refusal(request: Request, error: Exception) -> JSONResponse:
        assert isinstance(error, HTTPException)
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    routes = [Route("/health", health), Route("/next", next_items, methods=["POST"])]
    return Starlette(routes=routes, exception_handlers={HTTPException: refusal})


def bind_socket(host: str, port: int) -> socket.socket:
    """Bind a socket without listening yet, so that nobody connects before the test is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if os.name == "posix":  # A restart need not wait for the last connections to time out.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot listen on {host}, port {port} ({error.strerror}). "
            "Give another --port or --host."
        ) from error
    # Connections inherit this. Without it each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(exam: Exam, listener: socket.socket) -> None:
    """Serve an exam until the process is interrupted."""
    config = uvicorn.Config(
        application(exam),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    allow_many_sockets()
    gc.freeze()  # A sweep of the libraries' objects would hold every request up.
    uvicorn.Server(config).run([listener])


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES:,} bytes.")
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut off.") from None
    return bytes(body)


def _parse_body(body: bytes) -> _Body:
    try:
        return _Body.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:100] or "the body"
        status = 400 if problem["type"] == "json_invalid" else 422
        raise HTTPException(
            status, f"{place}: {problem['msg']}. Send JSON like {_EXAMPLE}"
        ) from None


def _score(exam: Exam, answer: _Answer, place: int) -> Answer:
    try:
        if (answer.score is None) == (answer.response is None):
            raise InputError("give either a `score` or a `response`.")
        if answer.score is not None:
            return answer.item, answer.score
        return answer.item, score_of(
            exam.release.tracker.pool.including_new, answer.item, answer.response
        )
    except InputError as error:
        raise error.under(f"answers.{place}") from None
