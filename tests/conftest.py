import signal

import pytest

from tests.support import FakeClock, shared_folder
from timedlearn._runtime import deadline


def pytest_configure():
    # A shell's background job starts with SIGINT ignored, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference answers; skips the test if it is absent."""
    return shared_folder()


@pytest.fixture
def clock(monkeypatch):
    """Put every deadline on a clock that moves only when the test says so."""
    fake = FakeClock()
    monkeypatch.setattr(deadline, "clock", fake)
    return fake
