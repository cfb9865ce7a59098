"""A real kernel's record, through the exporter, into Debian's Prometheus."""

import json
import re
import subprocess
import sys

from support import FIXTURES, ROOT
from support.guests import LOOP, on
from support.prometheus import eventually, free_port, get, program, running, scraping

ALERTS = ROOT / "packaging/alerts.yml"


def test_promtool_passes_the_alert_tests():
    assert not subprocess.call([program("promtool"), "check", "rules", ALERTS])
    assert not subprocess.call([program("promtool"), "test", "rules", FIXTURES / "alerts-test.yml"])


@on("6.12")
def test_prometheus_scrapes_and_every_panel_has_data(guest, cli, tmp_path):
    guest.check(f"auditlens top -o r.json -- {LOOP} getpid 1000 2")
    (path := tmp_path / "r.json").write_text(guest.check("cat r.json"))
    record, port = json.loads(path.read_text()), free_port()
    exporter = (sys.executable, "-m", "auditlens", "export", path, "--listen", port)
    with running(*exporter), scraping(port, ALERTS, tmp_path) as query:
        (share,) = eventually(lambda: query("auditlens_cpu_ratio"))
        assert round(100 * float(share["value"][1]), 2) == record["profile"]["audit_cpu_percent"]
        for panel in cli("export", "--dashboard").json["panels"]:
            for expression in (t["expr"].replace("$instance", ".*") for t in panel["targets"]):
                rows = eventually(lambda: query(expression), 10)  # noqa: B023
                assert rows and rows[0]["value"][1] != "NaN", expression
        metrics = get(port, "/metrics")
        with open("/proc/net/tcp") as sockets:
            assert re.findall(rf"(\w+):{port:04X} 0+:0000 0A", sockets.read()) == ["0100007F"]
    of_alerts = set(re.findall(r"auditlens_\w+", ALERTS.read_text()))
    only_of_watch = {"auditlens_incident_timestamp_seconds"}
    assert of_alerts - set(re.findall(r"\w+", metrics)) == only_of_watch
    assert not any(entry["address"][-9:] in metrics for entry in record["entries"])
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True)
    assert checked.returncode == 0
