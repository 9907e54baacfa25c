"""Who may use the console: whoever has the token, or else this machine. Never another site."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Response, jsonify, request
from itsdangerous import TimestampSigner
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

TOKEN = "ONLINE_LVQ_CONSOLE_TOKEN"
LOGIN_LENGTH = 30 * 86_400  # seconds
_PUBLIC = "static", "login"  # the scripts and styles hold nothing of the fleet
_HEADERS = {
    # Bokeh writes its own styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admit(host: str, token: str) -> None:
    if not (token or _is_local(urlsplit(f"//{request.host}").hostname or "", host)):
        # Another site can point its own name at this machine.
        raise Forbidden(f"Open the console as localhost. To use any other name, set a secret in {TOKEN}.")
    if request.path != "/" and _is_from_another_site():  # a link to the page itself does no harm
        raise Forbidden("Only the console's own page may ask for this.")
    if token and request.endpoint not in _PUBLIC and not _has_logged_in(token):
        raise Unauthorized("Log in with the console's token.", www_authenticate=WWWAuthenticate("bearer"))


def log_in(given: object, token: str) -> Response:
    """The cookie is signed with the token, so a new token logs everyone out."""
    if not (token and isinstance(given, str) and _is_same(given.strip(), token)):
        raise Forbidden("That is not the token.")
    response = jsonify()
    is_secure = (request.origin or "").startswith("https:")
    signed = TimestampSigner(token).sign("viewer").decode()
    # Without a path, it holds for the folder under which a proxy shows the console.
    response.set_cookie(
        _cookie(), signed, LOGIN_LENGTH, path=None, secure=is_secure, httponly=True, samesite="Lax"
    )
    return response


def protect(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _has_logged_in(token: str) -> bool:
    """A program or a proxy sends the token itself."""
    if (login := request.authorization) and _is_same(login.token or login.password or "", token):
        return True
    return TimestampSigner(token).validate(request.cookies.get(_cookie(), ""), LOGIN_LENGTH)


def _is_same(given: str, token: str) -> bool:
    return hmac.compare_digest(ascii(given), ascii(token))


def _cookie() -> str:
    """A browser does not keep the cookies of two ports apart."""
    return f"online_lvq_{request.environ['SERVER_PORT']}"


def _is_local(name: str, host: str) -> bool:
    try:
        return name in ("localhost", host.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _is_from_another_site() -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):  # browsers send it only to localhost or with HTTPS
        return site not in ("same-origin", "none")
    source = request.origin or request.referrer or ""
    return bool(source) and urlsplit(source).netloc != request.host
