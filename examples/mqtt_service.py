"""A Fleet behind MQTT. Needs the extra `mqtt` and a broker.

In:   sensors/KEY/reading      {"id": 17, "x": {"celsius": 21.5}}
      sensors/KEY/label        {"id": 17, "y": "ok"}
Out:  sensors/KEY/prediction   {"id": 17, "y": "ok"}
"""

import argparse
import json
import logging
import queue
import signal
import threading

from online_lvq import Fleet, GLVQClassifier, warmup

try:
    import paho.mqtt.client as mqtt
except ModuleNotFoundError:
    raise SystemExit('In the online_lvq checkout, run: python -m pip install ".[mqtt]"') from None

BATCH = 1000  # messages in one commit, at most
log = logging.getLogger("mqtt_service")


def handle(fleet: Fleet, client: mqtt.Client, message: mqtt.MQTTMessage) -> None:
    _, key, kind = message.topic.split("/")
    body = json.loads(message.payload)
    if body["id"] is None:
        raise ValueError("the id is null")
    if kind == "label":
        fleet.label_one(key, body["id"], body["y"])
    else:
        answer = {"id": body["id"], "y": fleet.predict_one(key, body["x"], id=body["id"])}
        client.publish(f"sensors/{key}/prediction", json.dumps(answer), qos=1)


def serve(fleet: Fleet, host: str, port: int) -> None:
    inbox: queue.SimpleQueue[mqtt.MQTTMessage] = queue.SimpleQueue()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    # A lasting session: while we are down, the broker keeps what we have not acknowledged.
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "online-lvq", clean_session=False, manual_ack=True)
    client.max_inflight_messages_set(0)
    client.on_connect = lambda *_: client.subscribe([("sensors/+/reading", 1), ("sensors/+/label", 1)])
    client.on_subscribe = lambda *_: log.info("listening")
    client.on_message = lambda _client, _data, message: inbox.put(message)
    client.connect_async(host, port)
    client.loop_start()
    while not stop.is_set():
        # Commit whatever has come. Waiting for a full batch would stall at the broker's in-flight limit.
        try:
            batch = [inbox.get(timeout=0.2)]
        except queue.Empty:
            continue
        while len(batch) < BATCH and not inbox.empty():
            batch.append(inbox.get())
        for message in batch:
            try:
                handle(fleet, client, message)
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                log.warning("skipped a message on %r: %r", message.topic, error)
        fleet.commit()
        for message in batch:
            client.ack(message.mid, message.qos)
    client.disconnect()
    client.loop_stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--database", default="fleet.db")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    warmup()
    with Fleet(GLVQClassifier(), path=arguments.database) as fleet:
        serve(fleet, arguments.host, arguments.port)
