"""Which units `service` writes, and those that the packages hold."""

from auditlens import service


def units(cli, root, *options):
    return cli("service", "--json", "--root", root, *options).json["units"]


def test_the_watch_unit_has_no_network_unless_it_serves_metrics(cli, tmp_path):
    assert service.WATCHER not in units(cli, tmp_path, "--exporter")
    alone = units(cli, tmp_path, "--watch")[service.WATCHER]
    assert "/auditlens watch\n" in alone and "PrivateNetwork=yes" in alone

    both = units(cli, tmp_path, "--watch", "--exporter")
    assert service.EXPORTER not in both
    assert "/auditlens watch --listen\n" in both[service.WATCHER]
    assert "PrivateNetwork" not in both[service.WATCHER]


def test_the_next_step_enables_the_watch_unit(cli, tmp_path):
    step = cli("service", "--install", "--watch", "--json", "--root", tmp_path).json["next"]
    assert step.endswith(f"enable {service.TIMER} {service.WATCHER}")


def test_an_image_that_has_the_package_gets_units_for_it(cli, tmp_path):
    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/auditlens").symlink_to("../lib/auditlens/bin/auditlens")
    assert "ExecStart=-/usr/bin/auditlens record" in units(cli, tmp_path)[service.RECORDER]


def test_the_packaged_units_suit_an_old_and_hardened_host():
    texts = service.units_of_the_packages()
    assert set(texts) == {service.RECORDER, service.TIMER, service.WATCHER, service.EXPORTER}
    for name in (service.RECORDER, service.WATCHER, service.EXPORTER):
        assert "ExecStart=-/usr/bin/auditlens " in texts[name]
        assert "CAP_SYS_ADMIN" in texts[name] and "CAP_SYS_RAWIO" in texts[name]
        assert "Type=simple" in texts[name]  # systemd 239 has no Type=exec
    assert "--listen" not in texts[service.WATCHER]
    assert "Requisite=auditd.service" in texts[service.RECORDER]
