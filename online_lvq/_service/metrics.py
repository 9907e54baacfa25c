"""The service's Prometheus metrics. None has the key as a label, so they do not grow with the fleet."""

from online_lvq._extras import require

_prometheus = require("prometheus_client", "mqtt")
_OUTCOMES = {
    "reading": ("answered", "joined", "ignored", "repeated", "skipped"),
    "label": ("learned", "repeated", "early", "skipped"),
    "other": ("skipped",),
}


class Metrics:
    def __init__(self) -> None:
        self._registry = _prometheus.CollectorRegistry()
        common = {"namespace": "online_lvq", "registry": self._registry}
        counter, gauge = _prometheus.Counter, _prometheus.Gauge
        messages = counter("messages", "Messages, by what became of them.", ["kind", "outcome"], **common)
        self._messages = {(k, each): messages.labels(k, each) for k, own in _OUTCOMES.items() for each in own}
        self.answers = counter("answers", "Predictions published.", **common)
        self.novel = counter("novel_answers", "Those with a novelty above 0.99.", **common)
        self.expired = counter("expired_labels", "Labels whose reading never came.", **common)
        self.failures = counter("connection_failures", "Connections refused, failed or lost.", **common)
        self.connected = gauge("connected", "1 while subscribed at the broker.", **common)
        self.keys = gauge("keys", "Keys in the fleet.", **common)
        self.failing = gauge("failing_receivers", "Those that refused their last notification.", **common)
        self.batches = _prometheus.Histogram("batch_seconds", "Time to handle and commit a batch.", **common)
        _prometheus.ProcessCollector(registry=self._registry)

    def count(self, kind: str, outcome: str, n: int = 1) -> None:
        self._messages[kind, outcome].inc(n)

    def listen(self, host: str, port: int) -> None:
        try:
            _prometheus.start_http_server(port, host, self._registry)
        except OSError as error:
            raise OSError(f"cannot serve metrics on {host}:{port}: {error}") from error
