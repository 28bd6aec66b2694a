"""The OpenAPI document. A row's columns are those of the model that is being served."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec.json import schema_components

from sortal.api.serving.served import Columns
from sortal.api.serving.service import Receipt
from sortal.server import shapes
from sortal.version import __version__

_PLACE = "#/components/schemas/{name}"
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The Host header is not this machine's, or feedback is off.",
    409: "The model cannot use a value, such as a label that it lacks.",
    413: "The body is too large.",
    415: "The content type is not application/json.",
    422: "The body has the wrong shape.",
    503: "Too many requests are waiting, or the correction could not be stored.",
}
_OF_BODIES = 400, 409, 413, 415, 422, 503


def operation(response: str | None, request: str | None = None) -> dict[str, Any]:
    """Keywords for a route, from the names of its shapes."""
    statuses = sorted((401, 403, *(_OF_BODIES if request else ())))
    responses = {code: {"description": _PROBLEMS[code], **_json("Problem")} for code in statuses}
    return {
        "responses": ({200: _json(response)} if response else {}) | responses,
        "openapi_extra": {"requestBody": {"required": True, **_json(request)}} if request else {},
    }


def document(app: FastAPI, columns: Columns, *, has_token: bool) -> dict[str, Any]:
    requests = [decoder.type for decoder in shapes.requests_for(columns)]
    responses = shapes.Predictions, shapes.Explanations, Receipt, shapes.Health, shapes.Problem
    _, schemas = schema_components([*requests, *responses], ref_template=_PLACE)
    for name in "PredictRequest", "ExplainRequest":
        example = {"texts": ["I was charged twice"]}
        schemas[name] |= {"minProperties": 1, "maxProperties": 1, "examples": [example]}
    schemas["FeedbackRequest"]["oneOf"] = [{"required": ["text"]}, {"required": ["row"]}]
    result = get_openapi(title=app.title, version=__version__, routes=app.routes)
    result["components"] = {"schemas": schemas}
    if has_token:
        result["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        result["security"] = [{"token": []}]
        result["paths"]["/health"]["get"]["security"] = []
    return result


def _json(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _PLACE.format(name=name)}}}}
