import pytest

from tests.sim.rig import Rig


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "driver") as running:
        yield running
