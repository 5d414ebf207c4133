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
