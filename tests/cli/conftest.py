import pytest

from fixtures.net import Net


@pytest.fixture
def folder(tmp_path):
    Net().conv("net/a/Conv2D").save(tmp_path / "good.tflite")
    Net().conv("net/a/Conv2D", per_channel=False).save(tmp_path / "bad.tflite")
    return tmp_path
