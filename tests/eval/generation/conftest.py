import pytest

from support.server import mock_server


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    """Saved replies and plots stay in the test's folder, and requests on loopback."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mock():
    with mock_server() as server:
        yield server
