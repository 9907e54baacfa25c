"""The service's Prometheus metrics. None has the key as a label, so they do not grow with the fleet."""

from online_lvq._extras import require

_prometheus = require("prometheus_client", "mqtt")


class Metrics:
    def __init__(self) -> None:
        self._registry = _prometheus.CollectorRegistry()
        common = {"namespace": "online_lvq", "registry": self._registry}
        counter, gauge = _prometheus.Counter, _prometheus.Gauge
        self.messages = counter(
            "messages", "Messages, by what became of them.", ["kind", "outcome"], **common
        )
        self.answers = counter("answers", "Predictions published.", **common)
        self.novel = counter("novel_answers", "Those with a novelty above 0.99.", **common)
        self.expired = counter("expired_labels", "Labels whose reading never came.", **common)
        self.failures = counter("connection_failures", "Connections refused, failed or lost.", **common)
        self.connected = gauge("connected", "1 while subscribed at the broker.", **common)
        self.keys = gauge("keys", "Keys in the fleet.", **common)
        self.batches = _prometheus.Histogram("batch_seconds", "Time to handle and commit a batch.", **common)
        _prometheus.ProcessCollector(registry=self._registry)

    def listen(self, host: str, port: int) -> None:
        try:
            _prometheus.start_http_server(port, host, self._registry)
        except OSError as error:
            raise OSError(f"cannot serve metrics on {host}:{port}: {error}") from error
