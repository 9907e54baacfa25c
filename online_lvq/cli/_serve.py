"""`online-lvq serve`."""

import logging
import os
import ssl
from argparse import Namespace

from online_lvq import Fleet, GLVQClassifier, LVQDetector, load, warmup
from online_lvq.cli._output import announce_compilation


def serve(options: Namespace) -> None:
    """Answer and learn sensors' messages from an MQTT broker."""
    from online_lvq._mqtt import broker, messages, metrics, service  # these need the extra

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    template = GLVQClassifier() if options.template is None else load(options.template)
    password, tls = os.environ.get("ONLINE_LVQ_MQTT_PASSWORD"), _tls_context(options)
    if password and not options.username:
        raise ValueError("ONLINE_LVQ_MQTT_PASSWORD is set, so pass --username too")
    port = options.port or (1883 if tls is None else 8883)
    address = broker.Address(options.host, port, options.client_id, options.username, password, tls)
    if not options.detect and (options.sensitivity is not None or options.normal):
        raise ValueError("--sensitivity and --normal need --detect")
    history = options.shared or options.detect or options.history_mb is not None
    settings = {"shared": options.shared, "history": history, "history_mb": options.history_mb}
    if options.detect:
        settings["detector"] = LVQDetector(
            sensitivity=1.0 if options.sensitivity is None else options.sensitivity
        )
    logging.captureWarnings(True)  # such as what carried over when the fleet began to share
    with Fleet(
        template, path=options.database, max_loaded=options.max_loaded, reuse_ids=True, **settings
    ) as fleet:
        if options.normal:
            fleet.normal_classes = options.normal
        figures = metrics.Metrics()
        if options.metrics_port:
            figures.listen(options.metrics_host, options.metrics_port)
        announce_compilation()
        warmup()
        backup = options.database.with_name(f"{options.database.name}.backup")
        service.run(
            messages.Handler(fleet, options.max_keys), broker.Broker(address, figures), figures, backup
        )


def _tls_context(options: Namespace) -> ssl.SSLContext | None:
    if not (options.tls or options.ca_file or options.certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.certificate:
            context.load_cert_chain(options.certificate)
    except OSError as error:
        raise OSError(f"cannot read --ca-file or --certificate as PEM: {error}") from error
    return context
