import pytest

from online_lvq import GLVQClassifier, LMLVQClassifier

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
