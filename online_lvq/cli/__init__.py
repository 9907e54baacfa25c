"""The `online-lvq` command."""

import os
import sys
from collections.abc import Sequence

from online_lvq._ingest.notices import notice
from online_lvq.cli._arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    try:
        if getattr(arguments, "hop", None) and not arguments.window:
            raise ValueError("--hop needs --window")
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # such as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        notice(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
