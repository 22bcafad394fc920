import subprocess

from tests.sim.rig import SIM


def test_the_model_on_simulated_time():
    result = subprocess.run([SIM / "tests/sim_model_test"], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
