"""The flags that `serve` and `demo` have for the console."""

from argparse import Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from online_lvq._service.console.server import Console


def console_of(options: Namespace) -> "Console | None":
    if options.console_port is None:
        if options.console_host:
            raise ValueError("--console-host needs --console-port")
        return None
    from online_lvq._service.console.server import Console  # this needs the extra

    return Console(options.console_host or "127.0.0.1", options.console_port)
