"""The console's routes. They are private: only its own page may rely on them."""

import itertools
import mimetypes
import time
from importlib import resources
from typing import Any

from flask import Flask, Response, jsonify, request, send_from_directory
from werkzeug.exceptions import BadRequest, HTTPException, InternalServerError, NotFound, Unauthorized

from online_lvq._service.console import (
    access,
    attention,
    changes,
    classes,
    downloads,
    machine,
    overview,
    wire,
)
from online_lvq._service.console.desk import Desk, rest_after

_BOKEH_SCRIPTS = str(resources.files("bokeh") / "server" / "static" / "js")
_VIEWS = {
    "attention": attention.troubles,
    "keys": overview.keys,
    "question": overview.question,
    "classes": classes.groups,
    "choices": classes.choices,
    "timeline": machine.timeline,
    "fields": machine.fields,
    "neighbour": machine.neighbour,
    "alarm": machine.alarm,
    "event": machine.event,
    "about": lambda desk, _: desk.about(),
}
_CHANGES = {
    each.__name__: each
    for each in (
        *(changes.label, changes.dismiss, changes.rename, changes.normal, changes.move),
        *(attention.acknowledge, attention.mute, attention.overhaul, attention.remove),
    )
}
_DOWNLOADS = {
    "labels.csv": (downloads.labels, "text/csv"),
    "events.csv": (downloads.events, "text/csv"),
    "fleet.db": (downloads.backup, "application/vnd.sqlite3"),
}


def create_app(desk: Desk, host: str, token: str) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and a browser then refuses it
    app = Flask(__name__)
    app.before_request(lambda: access.admit(host, token))
    app.after_request(access.protect)
    app.register_error_handler(HTTPException, _refusal)
    for kind in (ValueError, TypeError):
        app.register_error_handler(kind, lambda error: _refusal(BadRequest(f"Nothing was changed: {error}.")))
    app.register_error_handler(OSError, lambda error: _refusal(InternalServerError(f"That failed: {error}.")))

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.post("/login")
    def login() -> Response:
        return access.log_in(_body().get("token"), token)

    @app.get('/bokeh/<any("bokeh.min.js", "bokeh-api.min.js"):name>')
    def script(name: str) -> Response:
        return send_from_directory(_BOKEH_SCRIPTS, name)

    @app.get("/api/<name>")
    def view(name: str) -> Response:
        """`rest` is how long the page must wait, before it asks the same again."""
        start = time.thread_time()
        found = _look_up(_VIEWS, name)(desk, request.args)
        return jsonify(found | {"rest": rest_after(time.thread_time() - start)})

    @app.post("/api/<name>")
    def change(name: str) -> Response:
        make, body = _look_up(_CHANGES, name), _body()
        with desk.changing(wire.named(body, "key") if make is attention.remove else None) as fleet:
            message = make(fleet, body)
        return jsonify(message=message)

    @app.get("/download/<name>")
    def download(name: str) -> Response:
        write, kind = _look_up(_DOWNLOADS, name)
        first = next(chunks := write(desk))  # so that a failure is an error, and not an empty file
        attachment = {"Content-Disposition": f"attachment; filename={time.strftime('%Y-%m-%d')}-{name}"}
        response = Response(itertools.chain([first], chunks), mimetype=kind, headers=attachment)
        response.call_on_close(chunks.close)
        return response

    return app


def _body() -> dict[str, Any]:
    try:
        body = request.get_json()  # another site can send a form, but not JSON
    except RecursionError:
        raise ValueError("the request is nested too deeply") from None
    if not isinstance(body, dict):
        raise ValueError("the request must be a JSON object")
    return body


def _look_up(table: dict[str, Any], name: str) -> Any:
    if name not in table:
        raise NotFound
    return table[name]


def _refusal(error: HTTPException) -> Response:
    """The page's scripts get JSON, and a person gets a page."""
    if request.path.startswith("/api/") or request.endpoint == "login":
        response = jsonify(message=error.description)
    elif request.path == "/" and isinstance(error, Unauthorized):
        response = Response((resources.files(__package__) / "static" / "login.html").read_bytes())
    else:
        response = Response(error.get_body())
    response.status_code = error.code or 500
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response
