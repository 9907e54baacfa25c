"""Serving the console from threads of the service's own process."""

import contextlib
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import waitress

from online_lvq._service.console.access import TOKEN
from online_lvq._service.console.desk import Desk
from online_lvq._service.console.routes import create_app
from online_lvq.fleet import Fleet

LARGEST_REQUEST = 1 << 16  # bytes


class Console:
    """It takes its address at once, so that a wrong one is refused before any other work."""

    def __init__(self, host: str, port: int) -> None:
        self._token = os.environ.get(TOKEN, "").strip()
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            if not (self._token or ipaddress.ip_address(address[0]).is_loopback):
                raise ValueError(
                    f"other machines could reach a console on {host}, so set a secret in {TOKEN}"
                )
            self._socket = socket.create_server(address, family=family)
        except OSError as error:
            raise OSError(f"cannot serve the console on {host}:{port}: {error}") from error
        self._host = host
        port = self._socket.getsockname()[1]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        is_everywhere = ipaddress.ip_address(address[0]).is_unspecified
        self.public_url = f"http://{socket.gethostname()}:{port}/" if is_everywhere else self.url

    @contextlib.contextmanager
    def serving(
        self,
        fleet: Fleet,
        turn: threading.Lock,
        about: Callable[[], dict[str, Any]],
        folder: Path | None = None,
        on_change: Callable[[Any], None] | None = None,
    ) -> Iterator[None]:
        """The arguments are those of a `Desk`."""
        desk = Desk(fleet, turn, about, folder, on_change)
        # A request that waits its turn is no news.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, object] = {}
        server = waitress.create_server(
            create_app(desk, self._host, self._token),
            channels,
            sockets=[self._socket],
            threads=8,
            max_request_body_size=LARGEST_REQUEST,
            asyncore_use_poll=True,
        )
        waking = threading.Lock()

        def close_all() -> None:
            with waking:  # a loop that is awake already must not close the pipe that is about to wake it
                waitress.wasyncore.close_all(channels)

        threading.Thread(target=server.run, daemon=True).start()
        try:
            yield
        finally:
            desk.close()
            server.task_dispatcher.shutdown(timeout=1)
            with waking:
                server.trigger.pull_trigger(close_all)
