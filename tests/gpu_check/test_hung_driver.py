"""A driver call that never returns costs only its own answers."""

from gpu_check import recording
from gpu_check.measure import driver as driver_module
from gpu_check.measure.driver import Driver


def test_a_hung_call_is_given_up_and_the_others_go_on(machine, monkeypatch):
    machine.boot()
    for name in ("LD_LIBRARY_PATH", "SUBMETER_SIM_DIR"):
        monkeypatch.setenv(name, machine.env[name])
    with (machine.folder / "log").open("wb") as log:
        driver = Driver(recording.Writer(machine.folder), log)
        try:
            assert driver.start() is None
            machine.simctl("fault", "hang", "0")
            with monkeypatch.context() as patch:
                patch.setattr(driver_module, "CALL_TIMEOUT", 0.3)
                hung = driver.call(recording.POWER, gpu=0)
            machine.simctl("clear")
            again, other = driver.batch("", [(recording.POWER, {"gpu": 0}), (recording.ENERGY, {"gpu": 0})])
        finally:
            driver.close()
    assert hung["code"] is None and "no answer" in hung["error"]
    assert again["error"] == hung["error"]
    assert other["code"] == recording.SUCCESS
    assert not machine.survivors()
