"""Defines the schemas that check requests, and describe requests and responses in OpenAPI."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import UNSET, Meta, Struct, UnsetType, defstruct
from msgspec.json import schema_components

from sortal.api.serving.fields import InputCaution
from sortal.api.serving.served import Columns
from sortal.api.serving.service import Receipt, Status
from sortal.errors import SortalError
from sortal.version import __version__

MOST_PREDICTED, MOST_EXPLAINED, MOST_RANKED = 10_000, 100, 10_000

Whole = Annotated[int, Meta(ge=-(2**53), le=2**53)]
Label = str | int | float | bool
_GivenLabel = Annotated[str, Meta(max_length=1_000)] | Whole | float | bool
_Share = Annotated[float, Meta(ge=0, le=1)]
_ModelId = Annotated[str, Meta(description="The start of the SHA-256 of the model's file.")]
_Cautions = Annotated[list[InputCaution], Meta(description="Left out if there are none.")]
_SCHEMA_REF = "#/components/schemas/{name}"
_PROBLEMS = {
    400: "The body is not JSON, or the address has a query.",
    401: "The token is missing or wrong.",
    403: "The Host header is not this machine's, or feedback is off.",
    409: "The model cannot use a value, such as a label that it lacks, or cannot give so much.",
    413: "The body is too large.",
    415: "The content type is not application/json.",
    422: "The body has the wrong shape.",
    503: "Too many requests are waiting, or the correction could not be stored.",
}
_BODY_STATUSES = 409, 413, 415, 422, 503
_TYPES = {
    **{"str": "a string", "int": "a whole number", "float": "a number", "bool": "a boolean"},
    **{"array": "a list", "object": "an object"},
}


class MalformedError(SortalError):
    """The body is not JSON."""


class _Answer(Struct, gc=False):
    predicted: Annotated[Label | list[Label], Meta(description="A list, if multi-label.")]
    confidence: _Share
    accepted: Annotated[bool, Meta(description="False where a person should look.")]


class RankedLabel(TypedDict):
    label: Label
    probability: _Share


class Prediction(_Answer, gc=False):
    top: Annotated[list[RankedLabel], Meta(description="Best first.")] | UnsetType = UNSET
    probabilities: Annotated[dict[str, _Share], Meta(description="By label.")] | UnsetType = UNSET


class Predictions(Struct, gc=False, omit_defaults=True):
    predictions: list[Prediction]
    model: _ModelId
    cautions: _Cautions = []


class Explanation(_Answer):
    text: str
    reasons: Annotated[list[dict[str, Any]], Meta(description="As in `sortal explain --json`.")]


class Explanations(Struct):
    explanations: list[Explanation]
    model: _ModelId
    cautions: _Cautions = []


class Health(Struct):
    status: str


class Problem(Struct):
    detail: str


class Requests(NamedTuple):
    """Holds a decoder for each kind of request, made for one model's columns."""

    predict: msgspec.json.Decoder[Any]
    explain: msgspec.json.Decoder[Any]
    feedback: msgspec.json.Decoder[Any]


@lru_cache(maxsize=8)
def requests_for(columns: Columns) -> Requests:
    kinds = (
        dict.fromkeys(columns.text, str | None)
        | dict.fromkeys(columns.categories, str | Whole | float | bool | None)
        | dict.fromkeys(columns.numbers, float | str | None)
    )
    row: Any = TypedDict("Row", kinds)  # type: ignore[misc]

    def request(name: str, fields: list[Any]) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(defstruct(name, fields, forbid_unknown_fields=True))

    def batch(most: int) -> list[Any]:
        limit = Meta(max_length=most)
        return [
            ("texts", Annotated[list[str], limit] | UnsetType, UNSET),
            ("rows", Annotated[list[row], limit] | UnsetType, UNSET),
        ]

    top = Annotated[
        int, Meta(ge=1, le=MOST_RANKED, description="Add this many of the best labels.")
    ]
    details = [
        ("top", top | UnsetType, UNSET),
        ("probabilities", Annotated[bool, Meta(description="Add every label's.")], False),
    ]
    correction = [
        ("label", _GivenLabel | Annotated[list[_GivenLabel], Meta(max_length=100)]),
        ("text", str | UnsetType, UNSET),
        ("row", row | UnsetType, UNSET),
        ("new_label", Annotated[bool, Meta(description="Allow a label the model lacks.")], False),
    ]
    return Requests(
        request("PredictRequest", batch(MOST_PREDICTED) + details),
        request("ExplainRequest", batch(MOST_EXPLAINED)),
        request("FeedbackRequest", correction),
    )


def decoded(decoder: msgspec.json.Decoder[Any], body: bytes) -> Any:
    """Decodes and checks a request. No error message quotes the body."""
    try:
        try:
            return decoder.decode(body)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError) or not re.search(rb"\\u[dD]", body):
                raise
        # Half of a cut emoji is no reason to refuse a text.
        mended = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        return decoder.decode(mended)
    except msgspec.ValidationError as error:
        raise SortalError(_reworded(str(error), decoder.type.__struct_fields__)) from None
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise MalformedError("The body is not valid JSON in UTF-8.") from None


def either(request: Any, first: str, second: str) -> Any:
    one, other = getattr(request, first), getattr(request, second)
    if (one is UNSET) == (other is UNSET):
        raise SortalError(f"Send either `{first}` or `{second}`.")
    return other if one is UNSET else one


def _reworded(problem: str, keys: Sequence[str]) -> str:
    if problem.startswith("Object contains unknown field"):
        return f"The body has an unknown key. It takes `{'`, `'.join(keys)}`."
    if lacking := re.match(r"Object missing required field (`.*`) - at `\$\.(.*)`", problem):
        return f"`{lacking[2]}` lacks the column {lacking[1]}. Send null if it has no value."
    if lacking := re.match(r"Object missing required field (`.*`)$", problem):
        return f"The body lacks {lacking[1]}."
    problem, _, path = problem.partition(" - at `$.")
    place = f"`{path}" if path else "The body"
    if wrong := re.fullmatch(r"Expected `(.*)`, got `(.*)`", problem):
        *others, last = (_TYPES.get(name, name) for name in wrong[1].split(" | "))
        wanted = f"{', '.join(others)} or {last}" if others else last
        return f"{place} must be {wanted}, not {_TYPES.get(wrong[2], wrong[2])}."
    if bound := re.fullmatch(r"Expected `(\w+)` (of length )?([<>])= (-?\d+)", problem):
        limit = f"at {'most' if bound[3] == '<' else 'least'} {int(bound[4]):,}"
        unit = "characters" if bound[1] == "str" else "items"
        return f"{place} must have {limit} {unit}." if bound[2] else f"{place} must be {limit}."
    return f"{place} cannot be read: {problem}."


encoded = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode  # for NumPy's


def operation(response: str | None, request: str | None = None) -> dict[str, Any]:
    """Returns FastAPI's keywords for a route, from the names of its schemas."""
    statuses = sorted((400, 401, 403, *(_BODY_STATUSES if request else ())))
    responses = {code: {"description": _PROBLEMS[code], **_content("Problem")} for code in statuses}
    return {
        "responses": ({200: _content(response)} if response else {}) | responses,
        "openapi_extra": {"requestBody": {"required": True, **_content(request)}}
        if request
        else {},
    }


def document(app: FastAPI, columns: Columns, *, has_token: bool) -> dict[str, Any]:
    """Builds the OpenAPI document. A row's columns are those of the model being served."""
    requests = [decoder.type for decoder in requests_for(columns)]
    responses = Predictions, Explanations, Receipt, Status, Health, Problem
    _, schemas = schema_components([*requests, *responses], ref_template=_SCHEMA_REF)
    for name in "PredictRequest", "ExplainRequest":
        example = {"texts": ["I was charged twice"]}
        schemas[name] |= {"oneOf": _one_of("texts", "rows"), "examples": [example]}
    schemas["FeedbackRequest"]["oneOf"] = _one_of("text", "row")
    result = get_openapi(title=app.title, version=__version__, routes=app.routes)
    result["components"] = {"schemas": schemas}
    if has_token:
        result["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        result["security"] = [{"token": []}]
        result["paths"]["/health"]["get"]["security"] = []
    return result


def _one_of(*keys: str) -> list[dict[str, Any]]:
    return [{"required": [key]} for key in keys]


def _content(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMA_REF.format(name=name)}}}}
