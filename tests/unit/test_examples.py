"""What the docstrings and the manual show must be what the code does."""

import doctest
import typing

import pytest

from auditlens.analysis import profile_schema
from auditlens.analysis.rules import compare, rewrite, solver
from auditlens.cli import COMMANDS, main
from support import ROOT


@pytest.mark.parametrize("module", [solver, compare, rewrite])
def test_the_worked_example(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_every_key_of_a_profile_is_in_the_manual():
    page = (ROOT / "docs/top-json.md").read_text()
    schemas = filter(typing.is_typeddict, vars(profile_schema).values())
    keys = {key for schema in schemas for key in schema.__annotations__}
    assert "verdict" in keys and {key for key in keys if f"`{key}`" not in page} == set()


def test_every_module_of_the_rules_is_on_the_map():
    page = (ROOT / "docs/architecture.md").read_text()
    names = {path.name for path in (ROOT / "analysis/rules").glob("[a-z]*.py")}
    assert names and {name for name in names if f"`{name}`" not in page} == set()


def test_help_has_every_command_under_a_job_with_top_first(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["--help"])
    lines = capsys.readouterr().out.splitlines()
    listed = [line.split()[0] for line in lines if line.startswith("  ") and line[2] != "-"]
    assert (ended.value.code, listed[0], sorted(listed)) == (0, "top", sorted(COMMANDS))
    assert "fix the rules:" in lines


@pytest.mark.parametrize("words", [["nosuch"], ["--json", "top"], ["--json"]])
def test_a_missing_or_misplaced_command_is_refused(capsys, words):
    with pytest.raises(SystemExit) as ended:
        main(words)
    assert ended.value.code == 2 and "auditlens: error: " in capsys.readouterr().err
