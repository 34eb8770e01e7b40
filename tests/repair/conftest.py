import pytest

from tests.support.helpers import need_package


@pytest.fixture(autouse=True)
def with_litert(tmp_path, monkeypatch):
    need_package("ai_edge_litert")
    monkeypatch.chdir(tmp_path)
