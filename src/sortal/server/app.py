"""Defines the service's routes."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse

from sortal.api.serving.fields import missing_columns, unknown_categories
from sortal.api.serving.served import Served
from sortal.api.serving.service import Service
from sortal.server import shapes
from sortal.server.gate import Gate, Post, RequestPool
from sortal.server.metrics import CONTENT_TYPE, Metrics
from sortal.server.pages import built_page
from sortal.server.shapes import decoded, document, either, encoded, operation, requests_for
from sortal.tables.limits import MEGABYTE

BODY_BYTES = 4 * MEGABYTE
SMALL_BODY_BYTES = 250_000  # of texts that are explained or learned, which costs far more
_INLINE_BYTES = 32_000  # below this, a quick model is done sooner than a thread could be woken
_DETAIL_COST = 20  # spelling out a label's probability takes about so many times as long as scoring

Answer = Callable[[bytes], Awaitable[bytes]]


def create_app(
    service: Service,
    *,
    token: str | None = None,
    hosts: frozenset[str] | None = None,
    max_body: int = BODY_BYTES,
) -> Gate:
    """Builds the ASGI app. `hosts` are the names, beside loopback's, that a request may use."""
    app = FastAPI(
        title="sortal",
        openapi_url=None,  # which also removes the pages that load scripts from elsewhere
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    posts = _add_posts(app, service, max_body)
    page = built_page("service.html")

    @app.get("/info", **operation(None))
    async def info() -> Response:
        """Returns the model's recipe, labels, columns and estimate, and how it is served."""
        found = service.info()
        found["serving"]["needs_token"] = bool(token)
        return _json(found)

    @app.get("/status", **operation("Status"))
    async def status() -> Response:
        """Says which model is served, and any problem with its file. It is cheap to poll."""
        return _json(service.status(service.live.current))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", **operation("Health"))
    async def health() -> Response:
        """Answers once the model is warm. It needs no token."""
        return _json(shapes.Health("ok"))

    @app.get("/metrics", response_class=PlainTextResponse, **operation(None))
    async def metrics() -> Response:
        """Reports latency, labels predicted, and the shares accepted and of unknown words."""
        return Response(counts.text(), media_type=CONTENT_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        return _json(document(app, service.live.current.columns, has_token=bool(token)))

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return page

    counts = Metrics(service, (getattr(route, "path", "") for route in app.routes))
    return Gate(app, posts, token.encode() if token else None, hosts, counts.observe)


def _add_posts(app: FastAPI, service: Service, max_body: int) -> dict[str, Post]:
    posts: dict[str, Post] = {}
    scoring = RequestPool(max(2, service.threads), service.threads)
    explaining, recording = RequestPool(1, 1), RequestPool(16, 1)

    def post(limit: int, response: str) -> Callable[[Answer], None]:
        def add(answer: Answer) -> None:
            async def route(request: Request) -> Response:
                return Response(await answer(await request.body()), media_type="application/json")

            name = answer.__name__
            described = operation(response, f"{name.title()}Request")
            app.post(f"/{name}", name=name, description=answer.__doc__, **described)(route)
            posts[f"/{name}"] = Post(answer, min(limit, max_body))

        return add

    def predictions(served: Served, asked: Any) -> bytes:
        items = either(asked, "texts", "rows")
        if asked.top or asked.probabilities:
            top = asked.top or 0
            answers, details = service.predict_in_detail(served, items, top, asked.probabilities)
            pairs = zip(zip(*answers, strict=True), details, strict=True)
            each = [shapes.Prediction(*own, **more) for own, more in pairs]
        else:
            each = list(map(shapes.Prediction, *service.predict(served, items)))
        return encoded(shapes.Predictions(each, served.id, missing_columns(served, items)))

    def explanations(served: Served, items: Any) -> bytes:
        found = {"explanations": served.explain(items), "model": served.id}
        cautions = missing_columns(served, items) + unknown_categories(served, items)
        return encoded(found | {"cautions": cautions} if cautions else found)

    @post(max_body, "Predictions")
    async def predict(body: bytes) -> bytes:
        """Returns a prediction for each text or row, in order."""
        served = service.live.current
        decoder = requests_for(served.columns).predict
        if len(body) > _INLINE_BYTES:
            return await scoring.run(lambda: predictions(served, decoded(decoder, body)))
        asked = decoded(decoder, body)
        count = len(asked.texts or asked.rows or ())
        if served.is_quick(count * _DETAIL_COST if asked.top or asked.probabilities else count):
            return predictions(served, asked)
        return await scoring.run(lambda: predictions(served, asked))

    @post(SMALL_BODY_BYTES, "Explanations")
    async def explain(body: bytes) -> bytes:
        """Returns each prediction, with the words for and against it."""
        served = service.live.current
        items = either(decoded(requests_for(served.columns).explain, body), "texts", "rows")
        return await explaining.run(lambda: explanations(served, items))

    @post(SMALL_BODY_BYTES, "Receipt")
    async def feedback(body: bytes) -> bytes:
        """Records the right label for one text and, if the model allows, learns it."""
        if not service.takes_feedback:
            raise HTTPException(403, "Feedback is off. Start the service with a token to allow it.")
        served = service.live.current
        asked = decoded(requests_for(served.columns).feedback, body)
        item = either(asked, "text", "row")
        return await recording.run(
            lambda: encoded(service.correct(served, item, asked.label, new_label=asked.new_label))
        )

    return posts


def _json(content: object) -> Response:
    headers = {"x-content-type-options": "nosniff"}
    return Response(encoded(content), headers=headers, media_type="application/json")
