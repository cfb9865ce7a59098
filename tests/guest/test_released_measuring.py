"""The released exit codes, JSON keys and metrics of the commands that need a kernel."""

import pytest

from support import interface
from support.guests import on


@on("6.12")
def test_exit_codes_and_json_keys(guest):
    for command in interface.GUEST_COMMANDS:
        interface.assert_keeps(command, interface.result_of(guest.run(f"auditlens {command}")))


@on(slow=["6.12"])
def test_live_metrics(guest):
    interface.assert_keeps("live metrics", interface.live_metrics(guest))


@pytest.mark.slow
@pytest.mark.parametrize("command", interface.LAB_COMMANDS)
def test_the_labs_json_keys(own_guests, cli, tmp_path, monkeypatch, command):
    interface.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    interface.assert_keeps(command, interface.run_here(cli, command))
