"""The commands and their flags."""

import argparse
import ast
import codecs
import functools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from online_lvq import __version__
from online_lvq._ingest.logbook import COLUMNS
from online_lvq._ingest.times.clocks import SPREADSHEET, unit_in
from online_lvq._service.notifications.receivers import VARIABLE
from online_lvq._service.replay import LONE_KEY
from online_lvq.cli._demo import demo
from online_lvq.cli._detect import detect
from online_lvq.cli._evaluate import evaluate
from online_lvq.cli._export import export
from online_lvq.cli._inspect import inspect
from online_lvq.cli._notify import notify
from online_lvq.cli._predict import predict
from online_lvq.cli._recover import recover
from online_lvq.cli._replay import replay
from online_lvq.cli._serve import serve
from online_lvq.export import USUAL_PROTOTYPES

_TABLE_HELP = "delimited text, ARFF, LIBSVM, LabVIEW, JSON (.json, .jsonl), or Parquet as a file or a folder"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="online-lvq",
        description="Classify a data stream with learning vector quantisation.",
        epilog="To begin: online-lvq replay readings.csv",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(run: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        added.set_defaults(run=run)
        return added

    _add_console_flags(command(demo), "play a made-up plant in the console, on this port")
    _add_replay_flags(command(replay))
    _add_evaluation_flags(command(evaluate))
    _add_detection_flags(command(detect))
    predicting, inspecting = command(predict), command(inspect)
    predicting.add_argument("model", type=Path, metavar="MODEL", help="a file from save() or evaluate --save")
    inspecting.add_argument("model", type=Path, metavar="FILE", help="a saved model, or a fleet's database")
    _add_export_flags(command(export))
    _add_service_flags(command(serve))
    command(notify).add_argument("addresses", nargs="*", metavar="URL", help="as for serve --notify")
    command(recover).add_argument("database", type=Path, metavar="FILE", help="a fleet's database")
    predicting.add_argument("--json", action="store_true", help="write JSON Lines in place of CSV")
    predicting.add_argument(
        "--events", action="store_true", help="write each stretch of one class, not each row"
    )
    inspecting.add_argument("--json", action="store_true", help="write JSON, with every detail")
    _add_reading_flags(predicting)
    return parser.parse_args(argv)


def _add_replay_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--key", metavar="COLUMN", help="the machine of each row, in a file of many (default: found)")
    add("--machine", default=LONE_KEY, metavar="NAME", help=f"in a file of one (default: {LONE_KEY})")
    add(
        "--labels",
        type=Path,
        metavar="LOG",
        help="a table of faults, with the columns key, start, end and label",
    )
    add("--label-columns", type=_label_columns, metavar="KEY,START,END,LABEL", help="other names for those")
    _add_normal_flag(add)
    add("--database", type=Path, metavar="FILE", help="keep what is learned, for serve or a later replay")
    add("--template", type=Path, metavar="MODEL", help="a saved classifier from which a new fleet starts")
    add("--history-mb", type=_positive, metavar="N", help="keep this much history (default: 1000)")
    add(
        "--sensitivity",
        type=_factor,
        metavar="FACTOR",
        help="higher gives more alarms (default: the database's, or 1)",
    )
    _add_column_flags(add)
    add("--plot", type=Path, metavar="IMAGE", help="draw the alarms and faults (needs the extra 'plot')")
    add("--json", action="store_true", help="write the report as JSON")
    _add_console_flags(parser, "afterwards, browse and label the past here")
    _add_reading_flags(parser)


def _add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--target",
        required=True,
        metavar="COLUMN",
        help="the labels: a name, or a position (1 is first, -1 last)",
    )
    _add_feature_flags(parser)
    add("--key", metavar="COLUMN", help="the machine of each row, in a file of many")
    add("--shared", action="store_true", help="let those machines share one model")
    add("--delay", type=_count, default=0, metavar="ROWS", help="reveal each label only this many rows later")
    add("--classifier", choices=["glvq", "lmlvq"], default="glvq", help="(default: glvq)")
    add("--textbook", action="store_true", help="start from the published algorithm's settings")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a constructor argument, such as max_prototypes=128; may be repeated",
    )
    add("--compare", action="store_true", help="also run River's Hoeffding tree and adaptive random forest")
    add("--save", type=Path, metavar="MODEL", help="write the trained model")
    add("--plot", type=Path, metavar="IMAGE", help="draw the run and the model (needs the extra 'plot')")
    add("--json", action="store_true", help="write the results as JSON")
    _add_reading_flags(parser)


def _add_detection_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--learn",
        type=_positive,
        default=400,
        metavar="N",
        help="the rows, or windows, that are normal (default: 400)",
    )
    add(
        "--sensitivity",
        type=_factor,
        default=1.0,
        metavar="FACTOR",
        help="higher gives more alarms (default: 1)",
    )
    _add_feature_flags(parser)
    add("--target", metavar="COLUMN", help="labels, against which the alarms are scored")
    _add_normal_flag(add)
    add("--plot", type=Path, metavar="IMAGE", help="draw the scores (needs the extra 'plot')")
    add("--json", action="store_true", help="write the results as JSON")
    _add_reading_flags(parser)


def _add_export_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="MODEL", help="a file from save() or evaluate --save")
    add("--output", type=Path, required=True, metavar="HEADER", help="such as pump.h, which names the C code")
    add(
        "--prototypes",
        type=_positive,
        default=USUAL_PROTOTYPES,
        metavar="N",
        help=f"the budget on the chip (default: {USUAL_PROTOTYPES})",
    )


def _add_column_flags(add: Callable[..., Any]) -> None:
    add(
        "--categorical",
        action="append",
        default=[],
        metavar="COLUMN",
        help="take a column of numbers as categories",
    )
    add("--keep", action="append", default=[], metavar="COLUMN", help="keep a column, whatever it looks like")


def _add_feature_flags(parser: argparse.ArgumentParser) -> None:
    _add_column_flags(add := parser.add_argument)
    add("--window", type=_positive, metavar="ROWS", help="use windows of a raw signal, this long")
    add(
        "--hop",
        type=_positive,
        metavar="ROWS",
        help="from one window to the next (default: a quarter of one)",
    )


def _add_service_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--database", type=Path, default="fleet.db", metavar="FILE", help="(default: fleet.db)")
    add("--template", type=Path, metavar="MODEL", help="a saved model from which each new machine starts")
    add("--shared", action="store_true", help="let like machines share a model, and keep their history")
    add("--history-mb", type=_positive, metavar="N", help="keep this much history (with --shared: 1000)")
    add(
        "--detect",
        action=argparse.BooleanOptionalAction,
        help="give each machine a detector, and keep its history (default: only after a replay)",
    )
    add("--sensitivity", type=_factor, metavar="FACTOR", help="of the detectors (default: 1)")
    _add_normal_flag(add)
    many = functools.partial(add, action="append", default=[])
    many(
        "--readings",
        metavar="PATTERN",
        help="also read these topics, such as 'tele/{key}/SENSOR'; may be repeated",
    )
    many("--time", metavar="FIELD", help="holds the machine's time there (default: the time of arrival)")
    _add_ignore_flag(add)
    many("--keep", metavar="FIELD", help="watch a field, whatever it looks like")
    add(
        "--home-assistant",
        nargs="?",
        const="homeassistant",
        metavar="PREFIX",
        help="show each machine in Home Assistant",
    )
    add("--max-loaded", type=_positive, default=1024, metavar="N", help="models held in RAM (default: 1024)")
    add("--max-keys", type=_positive, default=100_000, metavar="N", help="(default: 100000)")
    add("--metrics-port", type=_port, metavar="PORT", help="serve Prometheus metrics here")
    add("--metrics-host", default="127.0.0.1", metavar="HOST", help="(default: 127.0.0.1)")
    _add_console_flags(parser, "serve the web console here, and keep the history")
    add = parser.add_argument_group("notifications (need the extra 'notify')").add_argument
    purpose = f"tell of trouble at this Apprise address; may be repeated, and more come from {VARIABLE}"
    add("--notify", action="append", default=[], metavar="URL", help=purpose)
    add("--console-url", type=_web_address, metavar="URL", help="where their links find the console")
    add = parser.add_argument_group("the broker").add_argument
    add("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    add("--port", type=_port, help="(default: 1883, or 8883 with TLS)")
    add("--client-id", default="online-lvq", metavar="ID", help="unique at the broker (default: online-lvq)")
    add("--username", help="the password comes from the variable ONLINE_LVQ_MQTT_PASSWORD")
    add("--tls", action="store_true", help="encrypt, and check the broker against the system's authorities")
    add("--ca-file", type=Path, metavar="PEM", help="use TLS, and trust this authority instead")
    add("--certificate", type=Path, metavar="PEM", help="use TLS, and log in with this certificate and key")


def _add_console_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    add = parser.add_argument_group("the console (needs the extra 'console')").add_argument
    add("--console-port", type=_port, metavar="PORT", help=purpose)
    add("--console-host", metavar="HOST", help="(default: 127.0.0.1; others need ONLINE_LVQ_CONSOLE_TOKEN)")


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(target=None, key=None, categorical=[])
    parser.add_argument("file", type=Path, metavar="FILE", help=_TABLE_HELP)
    add = parser.add_argument_group("reading the file").add_argument
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="such as ';' or 'tab' (default: found)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: found)")
    add("--encoding", type=_encoding, help="such as cp1252 (default: UTF-8, or UTF-16 with a BOM)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the columns are named (default: found)",
    )
    add(
        "--time",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the time of each row; twice for a date and a time of day (default: found)",
    )
    add(
        "--time-format",
        type=_time_format,
        action="append",
        default=[],
        metavar="FORMAT",
        help="such as '%%d/%%m/%%Y %%H:%%M', 'spreadsheet' or 'seconds'; may be repeated (default: found)",
    )
    add("--tag", metavar="COLUMN", help="names each row's channel, if a row has one value (default: found)")
    _add_ignore_flag(add)
    add("--skip", type=_count, default=0, metavar="LINES", help="ignore this many lines at the top")
    add("--missing", action="append", default=[], metavar="TEXT", help="another mark for a missing cell")


def _add_ignore_flag(add: Callable[..., Any]) -> None:
    purpose = "leave out a field or a column; may have a *, and be repeated"
    add("--ignore", "--drop", action="append", default=[], metavar="NAME", help=purpose)


def _add_normal_flag(add: Callable[..., Any]) -> None:
    add(
        "--normal",
        action="append",
        default=[],
        metavar="LABEL",
        help="a class that is no fault; may be repeated",
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _time_format(text: str) -> str:
    if not ("%" in text or text == SPREADSHEET or (text.isalpha() and unit_in(text))):
        raise argparse.ArgumentTypeError(f"{text!r} is not like %d/%m/%Y, nor 'spreadsheet', nor a unit")
    return text


def _label_columns(text: str) -> list[str]:
    if len(names := text.split(",")) != len(COLUMNS) or not all(names[1:]):
        raise argparse.ArgumentTypeError(f"{text!r} is not four names; leave the first empty for one machine")
    return names


def _port(text: str) -> int:
    if _positive(text) >= 1 << 16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s@#?/][^\s@#?]*", text):
        raise argparse.ArgumentTypeError("it must be like https://plant.example/console, with no login in it")
    return f"{text.rstrip('/')}/"


def _delimiter(text: str) -> str:
    character = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return character


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return "utf-8-sig" if codecs.lookup(text).name == "utf-8" else text


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value.capitalize() if value in ("true", "false", "none") else value)
    except (ValueError, SyntaxError):
        return name, value
