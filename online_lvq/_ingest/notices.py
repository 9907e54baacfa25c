"""What the user is told about the input: on standard error by a command, and in the log by the service."""

import logging
import shlex
import sys

from online_lvq._text import printable

log = logging.getLogger("online_lvq.serve")


def notice(message: str) -> None:
    print(f"online-lvq: {printable(message)}", file=sys.stderr, flush=True)


def flag(name: str, value: str) -> str:
    """As it would be typed."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
