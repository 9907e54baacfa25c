"""The service's loop: answer, commit, and only then acknowledge."""

import json
import signal
import time
from pathlib import Path
from typing import Any

from online_lvq._mqtt.broker import Broker
from online_lvq._mqtt.messages import REFUSALS, Handler, log
from online_lvq._mqtt.metrics import Metrics
from online_lvq.fleet._monitor import NOVEL

SWEEP = 10.0  # seconds between two looks for labels that have waited too long


def run(handler: Handler, broker: Broker, metrics: Metrics, backup: Path) -> None:
    """Until SIGTERM or Ctrl-C. SIGUSR1 asks for a backup."""
    signals: set[str] = set()
    for name in {"SIGTERM", "SIGINT", "SIGUSR1"} & set(vars(signal)):
        signal.signal(getattr(signal, name), lambda number, _: signals.add(signal.Signals(number).name))
    fleet, swept = handler.fleet, 0.0
    while not signals & {"SIGTERM", "SIGINT"}:
        if batch := broker.receive():
            with metrics.batches.time():
                for message in batch:
                    _handle(message, handler, broker, metrics)
                fleet.commit()
            broker.acknowledge(batch)
        metrics.keys.set(handler.n_keys)
        if time.monotonic() > swept + SWEEP:
            swept, expired = time.monotonic(), handler.engine.run(handler.engine.expire_early_labels)
            metrics.expired.inc(expired)
            if expired:
                log.warning("gave up on %d labels whose readings never came", expired)
        if "SIGUSR1" in signals:
            signals.discard("SIGUSR1")
            fleet.commit()
            try:
                fleet.backup(backup)
                log.info("wrote the backup %s", backup)
            except (OSError, ValueError) as error:
                log.error("no backup was written: %s", error)
    broker.close()
    log.info("stopped")


def _handle(message: Any, handler: Handler, broker: Broker, metrics: Metrics) -> None:
    kind = "other"
    try:
        _, key, last = message.topic.split("/")
        if last not in ("reading", "label"):  # an older subscription of the same client id
            raise ValueError("the topic must end in reading or label")
        kind = last
        outcome, answers = handler.handle(key, kind, message.payload)
    except REFUSALS as error:
        outcome, answers = "skipped", []
        log.warning("skipped a message on %.300r: %.300r", message.topic, error)
    metrics.messages.labels(kind, outcome).inc()
    for answer in answers:
        broker.publish(f"sensors/{key}/prediction", json.dumps(answer, default=_plain))
        metrics.answers.inc()
        metrics.novel.inc(answer["novelty"] > NOVEL)


def _plain(label: Any) -> Any:
    """A template's labels may be NumPy scalars or bytes."""
    return label.item() if hasattr(label, "item") else str(label)
