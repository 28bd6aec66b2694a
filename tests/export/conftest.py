import functools

import pytest
from export.hosts import model_and_rows


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """The folder that holds each fixture's export, once `exported` has made it."""
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="session")
def exported(exports):
    """Gives a fixture's model and the folder of its export, by the fixture's name."""

    @functools.cache
    def export(name):
        model, _ = model_and_rows(name)
        model.export(exports / name)
        return model, exports / name

    return export
