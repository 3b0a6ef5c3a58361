"""Reads a request's JSON body, within limits on its size, duration and depth."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request

BODY_TIMEOUT_SECONDS = 30
# Extra columns are copied to the output, whose serializer limits recursion.
MAX_JSON_DEPTH = 64


async def read_json_body(request: Request, max_bytes: int) -> tuple[Any, int]:
    """Return the JSON value of `request` and its size. Raise `HTTPException` if it is invalid."""
    # A browser sends this type across origins only after a preflight request, which fails here.
    content_type = request.headers.get("content-type", "")
    if content_type.partition(";")[0].strip().lower() != "application/json":
        message = f"the Content-Type header must be 'application/json'; got {content_type!r}"
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
    _validate_size(int(request.headers.get("content-length", 0)), max_bytes)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _validate_size(len(body), max_bytes)
    except TimeoutError:
        message = f"the body did not arrive within {BODY_TIMEOUT_SECONDS} seconds"
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
    try:
        value = json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        message = f"the body is not valid JSON in UTF-8 ({error})"
        raise HTTPException(HTTPStatus.BAD_REQUEST, message) from None
    _validate_depth(value)
    return value, len(body)


def _validate_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        message = f"the body exceeds the limit of {max_bytes:,} bytes (--max-body-bytes)"
        raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)


def _validate_depth(value: Any) -> None:
    containers: list[Any] = [[value]]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not containers:
            return
    message = f"the body's JSON is nested more than {MAX_JSON_DEPTH} levels deep"
    raise HTTPException(HTTPStatus.BAD_REQUEST, message)
