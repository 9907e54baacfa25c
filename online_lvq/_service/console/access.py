"""Who may use the console: whoever has the token, or else this machine. Never another site."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

TOKEN = "ONLINE_LVQ_CONSOLE_TOKEN"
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
    if token:
        login = request.authorization
        given = (login.token or login.password or "") if login else ""
        if not hmac.compare_digest(given.encode(), token.encode()):
            ask = WWWAuthenticate("basic", {"realm": "online_lvq", "charset": "UTF-8"})
            raise Unauthorized(
                f"Log in with any name, and the value of {TOKEN} as the password.", www_authenticate=ask
            )
    elif not _is_local(urlsplit(f"//{request.host}").hostname or "", host):
        # Another site can point its own name at this machine.
        raise Forbidden(f"Open the console as localhost. To use any other name, set a secret in {TOKEN}.")
    if request.path != "/" and _is_from_another_site():  # a link to the page itself does no harm
        raise Forbidden("Only the console's own page may ask for this.")


def protect(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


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
