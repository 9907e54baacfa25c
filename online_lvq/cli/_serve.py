"""`online-lvq serve`."""

import contextlib
import gc
import logging
import os
import ssl
from argparse import Namespace
from typing import Any

from online_lvq import Fleet, GLVQClassifier, LVQDetector, load, warmup
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.notices import log
from online_lvq._service.notifications.notifier import Notifiers
from online_lvq._service.notifications.receivers import receivers
from online_lvq._service.topics import Topics
from online_lvq.cli._console import console_of
from online_lvq.cli._output import announce_compilation
from online_lvq.fleet._host import Host


def serve(options: Namespace) -> None:
    """Answer and learn machines' messages from an MQTT broker."""
    from online_lvq._service import broker, logs, metrics, service  # these need the extra

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for name in ("online_lvq", log.name):
        logging.getLogger(name).addFilter(logs.Throttle())
    template = GLVQClassifier() if options.template is None else load(options.template)
    password = os.environ.get("ONLINE_LVQ_MQTT_PASSWORD")
    tls = _tls_context(options)
    if password and not options.username:
        raise ValueError("ONLINE_LVQ_MQTT_PASSWORD is set, so pass --username too")
    port = options.port or (1883 if tls is None else 8883)
    address = broker.Address(options.host, port, options.client_id, options.username, password, tls)
    topics = Topics(options.readings, options.client_id, options.home_assistant)
    if topics.has_groups and not options.shared:
        raise ValueError("a pattern with {group} needs --shared")
    if (options.time or options.keep) and not options.readings:
        raise ValueError("--time and --keep need --readings")
    told = receivers(options.notify)
    settings = _fleet_settings(options, bool(told))
    console = console_of(options)
    logging.captureWarnings(True)  # such as what carried over when the fleet began to share
    with contextlib.ExitStack() as running:
        fleet = running.enter_context(Fleet(template, path=options.database, **settings))
        host = Host(fleet)
        if options.detect is not False and (sensitivity := remembered_sensitivity(host, options.sensitivity)):
            host.use_detector(LVQDetector(sensitivity=sensitivity))
            log.info("the detectors of the replay carry on, at the sensitivity %g", sensitivity)
        elif options.sensitivity is not None and not options.detect:
            raise ValueError("--sensitivity needs --detect")
        _add_normal_classes(fleet, host, options.normal)
        figures = metrics.Metrics()
        if options.metrics_port:
            figures.listen(options.metrics_host, options.metrics_port)
        announce_compilation()
        warmup()
        gc.freeze()  # or each full collection walks through all of Numba's objects
        chosen = Fields(options.time, options.ignore, options.keep)
        link = broker.Broker(address, topics, figures)
        backup = options.database.with_name(f"{options.database.name}.backup")
        notifiers = Notifiers(fleet, told, options.console_url or (console.public_url if console else None))
        if told:
            log.info("notifications go to %s", ", ".join(receiver.name for receiver in told))
        loop = service.Service(fleet, topics, chosen, options.max_keys, link, figures, notifiers)
        if console:
            folder = options.database.parent
            running.enter_context(
                console.serving(fleet, loop.turn, loop.describe, folder, loop.follow_change)
            )
            log.info("the console is at %s", console.url)
        loop.run(backup)


def remembered_sensitivity(host: Host, given: float | None, otherwise: float | None = None) -> float | None:
    """A database that was replayed into keeps its detectors, and the sensitivity that it was last given."""
    if (known := host.note("detectors", "sensitivity") or otherwise) is None:
        return None
    host.put_note("detectors", "sensitivity", known := given or known)
    return float(known)


def _add_normal_classes(fleet: Fleet, host: Host, given: list[str]) -> None:
    """Only those that the last start was not given, so that a restart undoes no renaming or unmarking."""
    before = host.note("flags", "normal") or []
    host.put_note("flags", "normal", given or None)
    if new := [y for y in given if y not in before]:
        fleet.normal_classes += new
    for y in given:
        if y not in fleet.normal_classes:
            log.warning("--normal %r is left out, since that class has been renamed or unmarked", y)


def _fleet_settings(options: Namespace, notifies: bool) -> dict[str, Any]:
    if options.sensitivity is not None and not (options.detect or options.database.exists()):
        raise ValueError("--sensitivity needs --detect")
    sensitivity = 1.0 if options.sensitivity is None else options.sensitivity
    needs_history = (options.shared, options.detect, options.normal, options.readings, options.home_assistant)
    return {
        "max_loaded": options.max_loaded,
        "shared": options.shared,
        "history": any((*needs_history, options.console_port, options.history_mb, notifies)),
        "history_mb": options.history_mb,
        "detector": LVQDetector(sensitivity=sensitivity) if options.detect else None,
    }


def _tls_context(options: Namespace) -> ssl.SSLContext | None:
    if not (options.tls or options.ca_file or options.certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.ca_file:  # Python 3.13 asks for extensions that a home-made authority lacks
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if options.certificate:
            context.load_cert_chain(options.certificate)
    except OSError as error:
        raise OSError(f"cannot read --ca-file or --certificate as PEM: {error}") from error
    return context
