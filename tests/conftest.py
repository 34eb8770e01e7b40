"""What holds in every test."""

import pytest

from qlint.ir.model import Operator
from tests.support.helpers import is_option


@pytest.fixture(autouse=True)
def only_real_options(monkeypatch):
    """An unknown field gives the default, as one that the operator lacks must. Here it fails."""
    read = Operator.option

    def checked(operator, field, *default):
        if not is_option(field):
            pytest.fail(f"no operator has the option {field}")
        return read(operator, field, *default)

    monkeypatch.setattr(Operator, "option", checked)
