"""The HTTP routes."""

import asyncio
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.formats.predictions import JsonObject
from rationale_plugins.report.cards import render_row
from rationale_plugins.server.batching import QueueFullError, RequestQueue
from rationale_plugins.server.bodies import read_json_body
from rationale_plugins.server.page import render_page
from rationale_plugins.server.tasks import Task

_RETRY_AFTER_SECONDS = 1
# nginx's status for a request whose client has gone. Only the access log sees it.
_CLIENT_CLOSED_STATUS = 499
_ERROR_DESCRIPTIONS = {
    400: "The body is not JSON, or the Host header is not allowed.",
    408: "The body arrived too slowly.",
    413: "The body or its number of rows exceeds the limit.",
    415: "The Content-Type header is not application/json.",
    422: "The input is invalid.",
    500: "The model failed.",
    503: "The queue is full.",
}


class Error(BaseModel):
    """The cause of a failed request."""

    detail: str


class RowError(BaseModel):
    """Replaces the output of a row that failed. `status` is what `/predict` would return for it."""

    id: Any
    error: str
    status: int


class Health(BaseModel):
    """The server's state. `queued_rows` counts the rows that are waiting or running."""

    status: Literal["ok"] = "ok"
    model: str
    queued_rows: int


def create_app(
    task: Task, queue: RequestQueue, allowed_hosts: Sequence[str], max_body_bytes: int
) -> FastAPI:
    """Create the application that serves `task`. Another thread must process `queue`."""
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(
        title=task.name, version=version("rationale_plugins"), docs_url=None, redoc_url=None
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts, www_redirect=False)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(None, _CLIENT_CLOSED_STATUS))
    page, page_headers = render_page(task)
    row_schema: JsonObject = task.build_input_schema()
    prediction_schema: Any = task.prediction_schema
    batch_schema: Any = list[prediction_schema | RowError]
    error_responses: dict[int | str, Any] = {
        status: {"model": Error, "description": text}
        for status, text in _ERROR_DESCRIPTIONS.items()
    }

    async def predict_single_row(request: Request) -> JsonObject:
        row, byte_count = await read_json_body(request, max_body_bytes)
        if not isinstance(row, dict):
            message = "the body must be a JSON object; send a list of rows to /predict_batch"
            raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, message)
        (output,) = await _predict_rows(queue, request, [row], byte_count)
        if isinstance(output, RowError):
            raise HTTPException(output.status, output.error)
        return output

    @app.post(
        "/predict",
        operation_id="predict",
        response_model=prediction_schema,
        responses=error_responses,
        openapi_extra=_describe_body(row_schema),
    )
    async def predict_row(request: Request) -> Response:
        """Return the line that `allennlp predict` writes for one input row."""
        return _create_json_response(await predict_single_row(request))

    @app.post(
        "/predict_batch",
        operation_id="predict_batch",
        response_model=batch_schema,
        responses={207: {"model": batch_schema, "description": "Some rows failed."}}
        | error_responses,
        openapi_extra=_describe_body(
            {"type": "array", "items": row_schema, "maxItems": queue.max_rows}
        ),
    )
    async def predict_batch(request: Request) -> Response:
        """Return an output or an error for each row of a list, in order."""
        rows, byte_count = await read_json_body(request, max_body_bytes)
        if not isinstance(rows, list):
            message = "the body must be a JSON list; send a single row to /predict"
            raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, message)
        if len(rows) > queue.max_rows:
            message = f"the list has {len(rows):,} rows; the limit is {queue.max_rows:,}"
            raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, f"{message} (--max-queued-rows)")
        outputs = await _predict_rows(queue, request, rows, byte_count)
        errors = [output for output in outputs if isinstance(output, RowError)]
        items = [dict(output) for output in outputs]
        if errors and len(errors) == len(rows):
            detail = f"every row failed; row 1: {errors[0].error}"
            return _create_json_response({"detail": detail, "errors": items}, errors[0].status)
        return _create_json_response(items, HTTPStatus.MULTI_STATUS if errors else HTTPStatus.OK)

    @app.get("/health", operation_id="get_health")
    async def get_health() -> Health:
        """Report that the model is loaded. This does not wait for the queue."""
        return Health(model=task.name, queued_rows=queue.row_count)

    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        return HTMLResponse(page, headers=page_headers)

    @app.post("/card", include_in_schema=False)
    async def predict_card(request: Request) -> Response:
        output = await predict_single_row(request)
        card = await asyncio.to_thread(render_row, output | {"id": None})
        return _create_json_response({"html": card, "prediction": output})

    return app


async def _predict_rows(
    queue: RequestQueue, request: Request, rows: list[Any], byte_count: int
) -> list[JsonObject | RowError]:
    """Return the result of each of `rows`. Cancel those that remain if the client disconnects."""
    try:
        futures = queue.submit_rows(rows, byte_count)
    except QueueFullError as error:
        headers = {"Retry-After": str(_RETRY_AFTER_SECONDS)}
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error), headers) from None
    results: asyncio.Future[Any] = asyncio.gather(
        *map(asyncio.wrap_future, futures), return_exceptions=True
    )
    # After the body, the only message that can arrive is a disconnection.
    disconnection: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([results, disconnection], return_when=asyncio.FIRST_COMPLETED)
        if not results.done():
            raise ClientDisconnect
    finally:
        disconnection.cancel()
        for future in futures:
            future.cancel()
    return [
        _convert_result(result, row, position)
        for position, (row, result) in enumerate(zip(rows, results.result(), strict=True), 1)
    ]


def _convert_result(
    result: JsonObject | BaseException, row: Any, position: int
) -> JsonObject | RowError:
    """Convert the `result` of `row` to a response item. `position` is the default id."""
    if not isinstance(result, BaseException):
        return result | {"id": position} if result["id"] is None else result
    row_id = row.get("id", position) if isinstance(row, Mapping) else position
    if isinstance(result, InputError):
        # An error message may quote a lone surrogate, which UTF-8 cannot encode.
        message = str(result).encode(errors="backslashreplace").decode()
        return RowError(id=row_id, error=message, status=HTTPStatus.UNPROCESSABLE_CONTENT)
    message = f"the model raised {type(result).__name__}; the server's log has the traceback"
    return RowError(id=row_id, error=message, status=HTTPStatus.INTERNAL_SERVER_ERROR)


def _create_json_response(value: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(dump_json(value), status, media_type="application/json")


def _describe_body(schema: JsonObject) -> JsonObject:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
