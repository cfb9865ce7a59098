import random

import pytest

from support.records import make_record, write_records

OVERFLOWING = (10, 9, 3, 3, 3, 3, 3, 3)


def host_record(name, cycles, when="2026-01-02", rules="same", **options):
    record = make_record(boot=random.Random(name + when).getrandbits(32), cycles=cycles, **options)
    record.update(host=name, recorded_at=f"{when}T00:00:00Z")
    record["rules"]["digest"] = rules
    return record


def test_outliers_are_ranked_among_hosts_with_the_same_rules(cli, tmp_path):
    records = [
        *(host_record(f"web{n}", 800 + n) for n in range(9)),
        host_record("web0", 5000, when="2026-01-01"),  # it has recovered since
        host_record("slow", 900),
        host_record("slowest\x1b[2J", 1100, counts=OVERFLOWING),
        *(host_record(f"db{n}", 3000 + n, rules="other") for n in range(3)),
        host_record("alone", 9000, rules="its own"),
    ]
    for number, record in enumerate(records):
        write_records(tmp_path / str(number), [record])
    fleet = cli("report", tmp_path, "--json").json["fleet"]
    assert (fleet["hosts"], fleet["compared"]) == (15, 14)
    assert [(o["host"][:7], o["metric"], o["median"]) for o in fleet["outliers"]] == [
        ("slowest", "cycles", 805),
        ("slow", "cycles", 805),
        ("slowest", "overflow_lines", 0),
    ]
    text = cli("report", tmp_path, "--html", tmp_path / "page.html").stdout
    assert "2 of 14 hosts stand out" in text and "\x1b" not in text
    assert "2 of 14 hosts stand out" in (tmp_path / "page.html").read_text()


def test_emulated_costs_rank_no_host(cli, tmp_path):
    records = [host_record(f"h{n}", 800 + 900 * (n == 0), clock="emulated") for n in range(5)]
    assert cli("report", write_records(tmp_path, records), "--json").json["fleet"]["outliers"] == []


def test_the_overflow_gate_never_passes_what_it_cannot_judge(cli, tmp_path):
    def status(name, *records):
        return cli(
            "report", write_records(tmp_path / name, records), "--fail-on", "overflow"
        ).status

    assert status("even", make_record()) == 0
    assert status("uneven", make_record(), make_record(OVERFLOWING, 1)) == 1
    assert status("partial", make_record(), {**make_record(boot=1), "entries": None}) == 2
    assert status("damaged", make_record(), {"format": 1}) == 2


@pytest.mark.parametrize(("cycles", "status"), [(700, 0), (840, 0), (841, 1), (None, 2)])
def test_the_cost_gate(cli, tmp_path, cycles, status):
    a = write_records(tmp_path / "a", [make_record(boot=n, cycles=800) for n in range(2)])
    b = write_records(tmp_path / "b", [make_record(boot=9, cycles=cycles, ns=None)])
    assert cli("compare", a, b, "--fail-over", 5).status == status
