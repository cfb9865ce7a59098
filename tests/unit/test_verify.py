"""`equivalent` must hold on every host that the assumptions allow."""

import pytest

from auditlens.analysis import records
from auditlens.analysis.rules.verify import verify
from auditlens.analysis.rules.work import Work
from support import FIXTURES
from support.rulesets import rules_of, write_folder

B64, NEVER = "-a always,exit -F arch=b64", "-a never,exit -F arch=b64"
WATCH = "-w /etc/passwd -p wa"
EXECUTE = "-F path=/usr/bin/id -F perm=x -k k"


@pytest.fixture
def verified(cli, tmp_path):
    """Each side is a file's text, or a folder's texts by name."""

    def run(old, new, *options):
        for name, side in (("old.rules", old), ("new.rules", new)):
            if isinstance(side, dict):
                write_folder(tmp_path / name, side)
            else:
                (tmp_path / name).write_bytes(f"{side}\n".encode())
        sides = tmp_path / "old.rules", tmp_path / "new.rules"
        return cli("rules", "verify", *sides, "--paths", "guess", *options)

    return run


DIFFERENT = {
    "audit off": (f"{WATCH}\n-e 1", f"{WATCH}\n-e 0"),
    "a rate limit": (WATCH, f"{WATCH}\n-r 1"),
    "panic": (f"-f 1\n{WATCH}", f"-f 2\n{WATCH}"),
    "joined mounts": (f"{WATCH}\n-q /a,/b\n-q /c,/d", f"{WATCH}\n-q /c,/d"),
    "two keys and one": (f"{WATCH} -k a -k b", f"{WATCH} -k a,b"),
    "older tasks": (f"-a never,task\n{WATCH}", "-a never,task"),
    "-D matches part of a key": (f"{WATCH} -k abc\n-D -k b", f"{WATCH} -k abc"),
    "an unknown user's key": (f"{B64} -S kill -F uid=web -k a", f"{B64} -S kill -F uid=web -k b"),
    "a guessed watch dropped": (f"{WATCH}\n-w /opt/thing", WATCH),
}
# The two sets, the options that settle the doubt, and the verdict with those.
IN_DOUBT = {
    "a user's id": (
        f"{NEVER} -S kill -F uid=chrony\n{B64} -S kill -F uid<1000",
        f"{B64} -S kill -F uid<1000\n{NEVER} -S kill -F uid=chrony",
        {"--user chrony=123": "different", "--user chrony=2000": "equivalent"},
    ),
    "a name and a number": (
        f"{B64} -S kill -F gid=web",
        f"{B64} -S kill -F gid=33",
        {"--group web=33": "equivalent", "--group web=34": "different"},
    ),
    "a duplicate on some hosts": (
        f"{B64} -S kill\n{B64} -S kill -F uid=web\n{B64} -S kill -F uid=33\n{WATCH}",
        f"{B64} -S kill\n{B64} -S kill -F uid=web\n{WATCH}",
        {"--user web=33": "different", "--user web=34": "equivalent"},
    ),
    "what perm adds": (
        "-w /usr/bin/id -p x -k k",
        f"{B64} {EXECUTE}\n-a always,exit -F arch=b32 {EXECUTE}",
        {"--auditctl 4.0.2": "different", "--auditctl 3.0.9": "equivalent"},
    ),
    "a name that old releases lack": (
        f"{B64} -S 437\n{WATCH}",
        f"{B64} -S openat2\n{WATCH}",
        {"--auditctl 3.0": "different", "--auditctl 3.0.1": "equivalent"},
    ),
    "-A deletes in some releases": (
        f"{B64} -S kill",
        "-A always,exit -F arch=b64 -S kill",
        {"--auditctl 4.0.5": "different", "--auditctl 4.0.2": "equivalent"},
    ),
    "a link": (
        "-a always,exit -F dir=/sbin/ -F perm=wa",
        "-w /sbin/ -p wa",
        {"--directory /sbin": "equivalent"},
    ),
    "a file or a directory": (
        "-w /opt/thing -p wa",
        "-a always,exit -F path=/opt/thing -F perm=wa",
        {"--file /opt/thing": "equivalent", "--directory /opt/thing": "different"},
    ),
    "a directory that only one needs": (
        f"-w /run/late/ -p wa\n{WATCH}",
        f"-a always,exit -F dir=/run/late -F perm=wa\n{WATCH}",
        {"--directory /run/late": "equivalent"},
    ),
    "a directory that only one stops for": (
        f"-i\n-w /opt/app/conf\n{WATCH}",
        f"-w /opt/app/conf\n{WATCH}",
        {"--directory /opt/app": "equivalent"},
    ),
    "lines after a faulty one": (
        f"{WATCH}\nnonsense\n{B64} -S kill",
        f"{WATCH}\nnonsense",
        {"--as-loaded": "equivalent", "--keep-going": "different"},
    ),
    "a rule that only one has, and that fails": (
        f"-i\n{WATCH}\n{B64} -S future_call",
        f"-i\n{WATCH}",
        {"--as-loaded": "equivalent"},
    ),
    "a setting that some kernels refuse": (
        f"{WATCH}\n--backlog_wait_time 120000",
        f"--backlog_wait_time 120000\n{WATCH}",
        {"--as-loaded": "equivalent"},
    ),
    "carriage returns": (
        {"a.rules": f"{WATCH}\n"},
        {"a.rules": f"{WATCH}\r\n"},
        {"--auditctl 3.1.1": "equivalent"},
    ),
    "a space in a file's name": (
        {"a.rules": f"{WATCH}\n"},
        {"a b.rules": f"{WATCH}\n"},
        {"--auditctl 4.2": "equivalent", "--auditctl 4.1": "different"},
    ),
    "a comment after a tab": (
        {"a.rules": f"{WATCH}\n"},
        {"a.rules": f"\t# why\n{WATCH}\n"},
        {"--awk gawk": "equivalent", "--awk mawk": "different"},
    ),
}
NEVER_PROVEN = {
    "two empty files": ("", ""),
    "stat is a read on some kernels": (
        f"{B64} -S newfstatat,statx -F dir=/etc",
        f"{B64} -S newfstatat,statx -F dir=/etc -p r",
    ),
    "a write can name a file": (
        "-a always,exit -F dir=/etc",
        f"{NEVER} -S write\n-a always,exit -F dir=/etc",
    ),
    "in rules.d, -e 2 goes last": (f"-i\n-e 2\n{WATCH}", f"-i\n-e 2\n{B64} -S kill"),
    "in rules.d, -D goes first": (f"{B64} -S kill\n-D\n{WATCH}", f"-D\n{WATCH}"),
    "a single file with CR LF": (f"{WATCH} -k id", f"{WATCH} -k id\r"),
    "a rename names two directories": ("-w /a/ -k a\n-w /b/ -k b", "-w /b/ -k b\n-w /a/ -k a"),
}
EQUAL = {
    "a setting in hexadecimal": (f"-b 8192\n{WATCH}", f"{WATCH}\n-b 0x2000"),
    "watches with one key": (
        f"{WATCH} -k a\n-w /etc/group -k a",
        f"-w /etc/group -k a\n{WATCH} -k a",
    ),
    "a slash on a watch": ("-w /opt/thing/ -p w", "-w /opt/thing -p w"),
    "a directory that is always there": ("-w /etc/ -p w", "-a always,exit -F dir=/etc -F perm=w"),
    "exclusions in any order": (
        "-a always,exclude -F msgtype=CWD\n-a never,exclude -F msgtype=eoe",
        "-a always,exclude -F msgtype=1320\n-a always,exclude -F msgtype=CWD",
    ),
    "an exact guard": ("-w /etc/", f"{NEVER} -S futex,getpid,poll\n-w /etc/"),
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_what_differs_on_every_host_is_different(verified, case):
    done = verified(*DIFFERENT[case], "--json")
    assert (done.status, done.json["verdict"]) == (1, "different")


@pytest.mark.parametrize("case", IN_DOUBT)
def test_a_doubt_names_the_option_that_settles_it(verified, case):
    old, new, settled = IN_DOUBT[case]
    done = verified(old, new, "--json")
    assert (done.status, done.json["verdict"]) == (1, "unknown")
    assert next(iter(settled)).split()[0] in " ".join(done.json["doubts"])
    for options, verdict in settled.items():
        assert verified(old, new, "--json", *options.split()).json["verdict"] == verdict


@pytest.mark.parametrize("case", NEVER_PROVEN)
def test_what_differs_on_some_host_is_unknown(verified, case):
    done = verified(*NEVER_PROVEN[case], "--json", "--auditctl", "3.0.9")
    assert (done.status, done.json["verdict"]) == (1, "unknown")


@pytest.mark.parametrize("case", EQUAL)
def test_what_is_equal_passes_strictly(verified, case):
    done = verified(*EQUAL[case], "--strict")
    assert done.status == 0 and done.stdout.startswith("Equivalent: ")


def test_lines_after_one_that_fails_only_here_still_count(verified, tmp_path):
    write_folder(root := tmp_path / "root", {"etc/passwd": "", "usr/sbin/tool": ""})
    (root / "sbin").symlink_to("/usr/sbin")  # as in an image, where it must not lead outside
    failing = "-w /gone/deep/file"
    for old, new, verdict in (
        (f"{failing}\n{WATCH}", failing, "unknown"),
        (f"{failing}\n{WATCH}", f"{WATCH}\n{failing}", "different"),
        (f"{failing}\n{WATCH} -k a", f"{failing}\n{WATCH} -F key=a", "equivalent"),
        ("-a always,exit -F dir=/sbin/ -F perm=w", "-w /sbin/ -p w", "different"),
        ("-w /sbin/tool -p w", "-a always,exit -F path=/sbin/tool -F perm=w", "equivalent"),
    ):
        assert verified(old, new, "--root", root, "--json").json["verdict"] == verdict


@pytest.mark.parametrize(
    ("guard", "lost"),
    [("read", "such as an AVC"), ("write", "a LOGIN"), ("clock_nanosleep", "clock_nanosleep")],
)
def test_given_up_records_open_the_answer_and_fail_it_when_strict(verified, guard, lost):
    sides = "-w /etc/ -p w", f"{NEVER} -S {guard}\n-w /etc/ -p w"
    done = verified(*sides)
    assert done.status == 0 and "the new set gives up records" in done.stdout.splitlines()[0]
    assert lost in " ".join(done.stdout.split())
    assert verified(*sides, "--strict").status == 1
    assert verified(*sides[::-1], "--json").json["given_up"][0]["side"] == "old"


def test_a_listing_has_no_settings_to_compare(cli, tmp_path):
    write_folder(
        tmp_path, {"a.rules": f"-D\n-b 99\n{WATCH}\n", "b.txt": f"$ auditctl -l\n{WATCH}\n"}
    )
    words = ("rules", "verify", tmp_path / "a.rules", tmp_path / "b.txt", "--paths", "guess")
    assert "--ignore-settings" in cli(*words, "--json").json["doubts"][0]
    assert cli(*words, "--ignore-settings").status == 0


def watches(numbers, key="app{}"):
    return rules_of("\n".join(f"-w /srv/app{n}/ -p wa -k {key.format(n)}" for n in numbers))


def test_reordered_watches_take_work_in_proportion_to_their_number(monkeypatch):
    spent = []
    monkeypatch.setattr(Work, "spend", lambda self, amount: spent.append(amount))

    def work(count):
        spent.clear()
        assert verify(watches(range(count)), watches(range(count)[::-1])).verdict == "unknown"
        return sum(spent)

    assert work(640) < 5 * work(160)


def test_the_work_is_capped_and_its_progress_shown(monkeypatch):
    monkeypatch.setattr(Work.__init__, "__defaults__", (None, 200_000))
    shares = []
    check = verify(watches(range(900), "k"), watches(range(900)[::-1], "k"), progress=shares.append)
    assert check.verdict == "unknown" and "limit on work" in check.doubts[0]
    assert shares == sorted(shares) and 0.1 <= shares[0] < shares[-1] < 1


def test_the_record_is_read_once_so_that_it_can_come_from_a_pipe(verified, monkeypatch):
    reads, read = [], records.read_record
    monkeypatch.setattr(records, "read_record", lambda path: reads.append(path) or read(path))
    assert verified(WATCH, WATCH, "--record", FIXTURES / "record-format-1.json").status == 0
    assert len(reads) == 1
