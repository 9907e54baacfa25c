import pytest
from rig import MOSQUITTO, Rig

from online_lvq import GLVQClassifier, LMLVQClassifier, warmup

CLASSIFIERS = {
    "glvq": GLVQClassifier,
    "lmlvq": LMLVQClassifier,
    "glvq-textbook": GLVQClassifier.textbook,
    "lmlvq-textbook": LMLVQClassifier.textbook,
}


@pytest.fixture(params=CLASSIFIERS.values(), ids=CLASSIFIERS.keys())
def make(request):
    """Builds each classifier, with default and with textbook settings."""
    return request.param


@pytest.fixture(params=[GLVQClassifier, LMLVQClassifier], ids=["glvq", "lmlvq"])
def kind(request):
    return request.param


@pytest.fixture
def rig(tmp_path):
    pytest.importorskip("paho.mqtt.client", reason="paho-mqtt, the extra 'mqtt', is not installed")
    if MOSQUITTO is None:
        pytest.skip("the Mosquitto broker is not installed")
    warmup()
    rig = Rig(tmp_path)
    yield rig
    for child in rig.children:
        child.kill()
        child.wait()
    if rig.client:
        rig.client.loop_stop()
