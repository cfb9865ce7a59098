"""`verify` and `optimize`, with a real augenrules and a real kernel as their judges."""

from collections import Counter

import pytest

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.drop_in import drop_in
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.analysis.rules.verify import verify
from auditlens.rule_host import HostOptions, resolve
from support.judge import JUDGES, judging, make_scene
from support.pairs import pairs_of
from support.rulesets import write_folder

ANY_HOST = HostOptions(paths="guess")


@pytest.fixture
def read(tmp_path_factory):
    def read_folder(files, options):
        folder = write_folder(tmp_path_factory.mktemp("rules"), files)
        return read_rules(folder, resolve(options).host)

    return read_folder


def judged(version, scratch, folders):
    """From pairs of files and awk, to a function that gives what the kernel made of one."""
    jobs = {repr(folder): {"files": folder[0], "awk": folder[1]} for folder in folders}
    with judging(version, scratch) as judge:
        results = dict(zip(jobs, judge(list(jobs.values()))))
    return lambda files, awk: results[repr((files, awk))]


def are_equal(old, new, logins=False):
    return all(old[key] == new[key] for key in ("settings", "logged", *["logins"] * logins))


@pytest.mark.parametrize("version", JUDGES)
@pytest.mark.parametrize("policies", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_no_pair_that_passes_differs(
    own_guests, tmp_path, read, version, policies, record_property
):
    pairs = [pair for seed in range(policies) for pair in pairs_of(seed)]
    kernel = judged(version, tmp_path, [(files, p.awk) for p in pairs for files in (p.old, p.new)])
    root, auditctl = str(make_scene(tmp_path / "root")), tuple(map(int, version.split(".")))
    counts, lies = Counter(), []
    for pair in pairs:
        old, new = kernel(pair.old, pair.awk), kernel(pair.new, pair.awk)
        hosts = {"known": HostOptions(root=root, auditctl=auditctl, awk=pair.awk)}
        if pair.has_every_path_and_user:
            hosts["guessed"] = ANY_HOST
        for name, host in hosts.items():
            check = verify(read(pair.old, host), read(pair.new, host))
            counts[name, "equal" if are_equal(old, new) else "unequal", check.verdict] += 1
            if check.verdict == "equivalent" and not are_equal(old, new, not check.given_up):
                lies.append((name, pair))
    record_property("counts", sorted(counts.items()))
    assert lies == []
    equal, unequal = (
        sum(n for (host, truth, _), n in counts.items() if (host, truth) == ("known", wanted))
        for wanted in ("equal", "unequal")
    )
    assert unequal > len(pairs) / 4
    assert counts["known", "equal", "equivalent"] >= (0.8 if policies > 100 else 0.6) * equal


def outputs_for(rules, files):
    """The folders that a user would ship."""
    for fast in (False, True):
        yield {"50-new.rules": optimize(rules, fast).text}
        yield {"0-auditlens.rules": drop_in(rules, fast).text, **files}


@pytest.mark.parametrize("version", JUDGES)
@pytest.mark.parametrize("policies", [4, pytest.param(150, marks=pytest.mark.slow)])
def test_what_is_written_for_a_guessed_host_logs_the_same_on_a_real_one(
    own_guests, tmp_path, read, version, policies, record_property
):
    """The real one lacks a user and some directories, and has links where the guess has none."""
    cases, refused = [], 0
    for seed in range(1000, 1000 + policies):
        files, awk = (pair := pairs_of(seed)[0]).old, pair.awk
        try:
            rules = read(files, ANY_HOST)
            if not any("\r" in text or " " in name for name, text in files.items()):
                cases += [(files, new, awk) for new in outputs_for(rules, files)]
        except AuditlensError:
            refused += 1
    kernel = judged(version, tmp_path, [(f, awk) for old, new, awk in cases for f in (old, new)])
    record_property("counts", f"{len(cases)} outputs, {refused} policies refused")
    assert len(cases) > 3 * policies
    differing = [c for c in cases if not are_equal(kernel(c[0], c[2]), kernel(c[1], c[2]), True)]
    assert differing == []
    assert all(
        len(kernel(old, awk)["logins"]) == 4 for old, _, awk in cases if "write" not in str(old)
    )
