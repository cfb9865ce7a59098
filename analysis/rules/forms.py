"""Finding the rules in whatever a user names: a file in one of several forms, or a folder."""

from __future__ import annotations

import re
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input, resolved_under
from auditlens.analysis.rules import listings
from auditlens.analysis.rules.augenrules import is_rule_file, version_order
from auditlens.analysis.rules.source import MAX_BYTES, Part, Source, rows_of

SOS_LISTING = "sos_commands/auditd/auditctl_-l"
_INSIDE_A_REPORT = ("etc/audit/rules.d", "etc/audit/audit.rules", SOS_LISTING)
_YAML = re.compile(
    r"^[ -]*(audit_rules|audit_rule_files|rules|auditbeat[.\w]*"
    r"|kind|apiVersion|variant|storage):(\s|$)",
    re.MULTILINE,
)
_TEMPLATES = {
    "a Jinja or Go template": re.compile(r"\{\{|\{%"),
    "an ERB or EPP template": re.compile(r"<%"),
    "a template with ${...} variables": re.compile(r"\$\{"),
}


def _refuse_a_template(part: Part) -> None:
    """A mark in a comment does not count: such a file loads as it is."""
    for row in rows_of(part):
        for kind, mark in _TEMPLATES.items():
            if mark.search(row.text) and not row.text.lstrip().startswith("#"):
                raise AuditlensError(
                    f"{part.name} is {kind} (line {row.number})",
                    "render it first, or read the rules from a host that it was deployed to",
                )


def _from_yaml(name: str, text: str) -> Source:
    from auditlens.analysis.rules.embedded import read_yaml  # nothing else needs its library

    try:
        return read_yaml(name, text)
    except AuditlensError:
        _refuse_a_template(Part(name, text))
        raise


def source_of_text(text: str, name: str) -> Source:
    had_cr = "\r\n" in text or ("\r" in text and "\n" not in text)
    if had_cr:
        text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    if _YAML.search(text.removeprefix("\ufeff")):
        return _from_yaml(name, text)
    lines = text.split("\n")
    is_listing = listings.is_surely_a_listing(lines) or name.endswith(SOS_LISTING)
    lines = listings.tidied(lines)
    listed = is_listing or (not name.endswith(".rules") and listings.looks_like_a_listing(lines))
    text = listings.with_named_file_types("\n".join(lines)) if listed else "\n".join(lines)
    if is_listing:  # its line ends are the terminal's, and every line of it did load
        return Source(name, (Part(name, text),), "listing", listed=True)
    return Source(name, (Part(name, text),), listed=listed, had_cr=had_cr)


def _target(file: Path, root: str | Path | None) -> Path:
    """In a copy of a host's root, a link leads to a file of that copy."""
    if root and file.absolute().is_relative_to(inside := Path(root).absolute()):
        return Path(resolved_under(str(inside), str(file.absolute().relative_to(inside))))
    return file


def _folder(folder: Path, root: str | Path | None = None) -> Source:
    """augenrules complains of a folder or a broken link with a rule file's name, and goes on."""
    files = sorted((str(f) for f in folder.iterdir() if is_rule_file(f.name)), key=version_order)
    if not files:
        raise AuditlensError(f"{folder} has no *.rules files")
    parts, left_out, room = [], [], MAX_BYTES
    for file in files:
        if (target := _target(Path(file), root)).is_file():
            parts.append(Part(file, read_input(target, MAX_BYTES, verbatim=True)))
            room -= len(parts[-1].text)
        elif not target.is_dir():
            left_out.append(f"{file} is a link to rules that are not here (see --root)")
        if room < 0:
            raise AuditlensError(f"{folder} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return Source(str(folder), tuple(parts), "augenrules", left_out=tuple(left_out))


def read_as_it_loads(path: Path) -> Source:
    """For `rules load`, which hands a file to auditctl as it is, whatever its form."""
    if path.is_dir():
        return _folder(path)
    return Source(str(path), (Part(str(path), read_input(path, MAX_BYTES, verbatim=True)),))


def _inside_report(path: str | Path) -> Path | None:
    """Where an unpacked sosreport, or any other copy of a host's root, has its rules."""
    places = (Path(path, place) for place in _INSIDE_A_REPORT)
    return next((p for p in places if p.is_file() or any(p.glob("*.rules"))), None)


def read_source(path: str | Path, root: str | Path | None = None) -> Source:
    """A file, "-" for standard input, a rules.d folder, or an unpacked sosreport."""
    try:
        if inside := _inside_report(path):
            path, root = inside, path
        if Path(path).is_dir():
            source = _folder(Path(path), root)
        else:
            source = source_of_text(read_input(path, MAX_BYTES, verbatim=True), input_name(path))
    except OSError as error:
        raise AuditlensError(f"cannot read {path}: {error.strerror}", "run with sudo") from error
    for part in source.parts:
        _refuse_a_template(part)
    return source
