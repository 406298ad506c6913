import pytest

from timedlearn._runtime import Cost


@pytest.fixture
def slow_machine(monkeypatch):
    """Whatever is measured takes a microsecond a pixel."""
    observe = Cost.observe
    monkeypatch.setattr(Cost, "observe", lambda cost, size, _: observe(cost, size, 1e-6 * size))
