import signal

import pytest

import fastasc
from tests.sounds import SMALL, write_classes


@pytest.fixture(scope="package")
def classes(tmp_path_factory):
    """Shared, so not to be changed."""
    return write_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="package")
def model(classes):
    return fastasc.train(classes, taxonomy=classes / "taxonomy.csv", settings=SMALL, device="cpu")


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
