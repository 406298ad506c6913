import pytest

from timedlearn._runtime import simd


@pytest.fixture(params=simd.levels())
def level(request, monkeypatch):
    """Run the test with each instruction set of this processor."""
    monkeypatch.setenv("TIMEDLEARN_SIMD", request.param)
