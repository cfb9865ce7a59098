"""Rules inside YAML: the configuration of Auditbeat or go-audit, and OpenShift's MachineConfig."""

from __future__ import annotations

import base64
import gzip
import io
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote_to_bytes

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.augenrules import is_rule_file, version_order
from auditlens.analysis.rules.source import MAX_BYTES, Part, Source

MAX_YAML_BYTES = 1 << 20
_ROLE = "machineconfiguration.openshift.io/role"
Mapping = dict[str, Node]
# Auditbeat's keys for the kernel's settings, and its words for their values.
_OPTIONS = {"backlog_limit": "-b", "rate_limit": "-r", "failure_mode": "-f", "immutable": "-e"}
_VALUES = {"silent": "0", "log": "1", "panic": "2", "false": "1", "true": "2"}


def _entries(node: Node | None) -> Mapping:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}


def _text(node: Node | None) -> str:
    return str(node.value) if isinstance(node, ScalarNode) else ""


def _mappings(documents: list[Node]) -> Iterator[Mapping]:
    """All of them, in the order of the file. An alias does not make one count twice."""
    waiting, seen = documents[::-1], set()
    while waiting:
        if id(node := waiting.pop()) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, MappingNode):
            yield (entries := _entries(node))
            waiting += reversed(entries.values())
        elif isinstance(node, SequenceNode):
            waiting += reversed(node.value)


def _part(name: str, node: Node, text: str) -> Part:
    is_block = isinstance(node, ScalarNode) and node.style in ("|", ">")
    return Part(name, text, node.start_mark.line + 1 + is_block)


def _as_auditctl_would_read(line: str) -> str:
    """Auditbeat splits at any blank, and takes a comma in a key for two keys."""
    line = " ".join(line.split())
    return re.sub(r" -k (\S+)", lambda found: f" -k {found[1].replace(',', ' -k ')}", line)


def _auditbeat(name: str, modules: list[Mapping]) -> Source:
    modules = [module for module in modules if _text(module.get("enabled")).lower() != "false"]
    given = [(o, _text(m[key]).lower()) for m in modules for key, o in _OPTIONS.items() if key in m]
    settings = tuple((option, _VALUES.get(value, value)) for option, value in given)
    parts = []
    for node in (module["audit_rules"] for module in modules if "audit_rules" in module):
        lines = map(_as_auditctl_would_read, _text(node).split("\n"))
        parts.append(_part(name, node, "\n".join(lines)))
    elsewhere = f"{name} has more rules in audit_rule_files, which are not read"
    left_out = [elsewhere] if any("audit_rule_files" in module for module in modules) else []
    if not parts:
        raise AuditlensError(
            f"{name} has no audit_rules in a module that is enabled",
            "if it has audit_rule_files, name those",
        )
    return Source(name, tuple(parts), "auditbeat", left_out=tuple(left_out), settings=settings)


def _contents(contents: Mapping, where: str) -> str:
    if "inline" in contents:  # as Butane has it
        return _text(contents["inline"])
    kind, comma, payload = _text(contents.get("source")).partition(",")
    if not (kind.startswith("data:") and comma):
        raise AuditlensError(f"{where} is not inside the file", "fetch it, and name that copy")
    data = unquote_to_bytes(payload)
    try:
        data = base64.b64decode(data) if kind.endswith(";base64") else data
        if _text(contents.get("compression")) == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise AuditlensError(f"{where} cannot be decoded: {error}") from error
    return data.decode(errors="surrogateescape")


def _file_text(file: Mapping, where: str) -> str:
    appended = file["append"].value if isinstance(file.get("append"), SequenceNode) else []
    pieces = [_entries(node) for node in (file.get("contents"), *appended)]
    text = ""
    for piece in filter(None, pieces):
        if len(text := text + _contents(piece, where)) > MAX_BYTES:
            break
    return text


def _is_rules_d_file(entries: Mapping) -> bool:
    folder, file = posixpath.split(_text(entries.get("path")))
    return folder == "/etc/audit/rules.d" and is_rule_file(file)


def _machine_config(name: str, documents: list[Node]) -> Source | None:
    """Each role is a pool of hosts, and has the files of all its MachineConfigs."""
    by_role: dict[str, dict[str, str]] = {}
    size, role = 0, ""
    for entries in _mappings(documents):
        if "metadata" in entries:
            role = _text(_entries(_entries(entries["metadata"]).get("labels")).get(_ROLE))
        if not _is_rules_d_file(entries):
            continue
        text = _file_text(entries, where := f"{name}:{_text(entries['path'])}")
        if (size := size + len(text)) > MAX_BYTES:
            raise AuditlensError(f"{name} holds more than the limit of {MAX_BYTES >> 20} MiB")
        if by_role.setdefault(role, {}).setdefault(where, text) != text:
            raise AuditlensError(f"{where} is there twice, with other rules", "keep one of them")
    if not by_role:
        return None
    files, *others = by_role.values()
    if any(other != files for other in others):
        raise AuditlensError(
            f"{name} has other rules for each role: {', '.join(by_role)}", "give each role a file"
        )
    parts = (Part(where, files[where]) for where in sorted(files, key=version_order))
    return Source(name, tuple(parts), "augenrules")


def _documents(name: str, text: str) -> list[Node]:
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise AuditlensError(f"{name} is not valid YAML", "", str(error).splitlines()) from error


def _inside_a_config_map(name: str, mappings: list[Mapping]) -> list[Node]:
    """Its values are whole files. Blank lines go first, so that every line keeps its number."""
    files = (node for entries in mappings for node in _entries(entries.get("data")).values())
    parts = (_part(name, node, _text(node)) for node in files if "audit_rule" in _text(node))
    return [d for p in parts for d in _documents(name, "\n" * (p.first_line - 1) + p.text)]


def _filters(mappings: list[Mapping], key: str) -> str:
    return "".join(yaml.serialize(entries[key]) for entries in mappings if key in entries)


def read_yaml(name: str, text: str) -> Source:
    if len(text) > MAX_YAML_BYTES:
        raise AuditlensError(f"{name} is larger than the limit of 1 MiB for YAML")
    documents = _documents(name, text)
    mappings = list(_mappings(documents))
    mappings += _mappings(_inside_a_config_map(name, mappings))
    if modules := [m for m in mappings if m.keys() & {"audit_rules", "audit_rule_files"}]:
        return replace(_auditbeat(name, modules), filters=_filters(mappings, "processors"))
    if source := _machine_config(name, documents):
        return source
    rules = _entries(documents[0]).get("rules") if documents else None
    if isinstance(rules, SequenceNode) and all(isinstance(n, ScalarNode) for n in rules.value):
        # go-audit clears the rules, and then runs auditctl for each line until one fails.
        parts = (_part(name, node, " ".join(_text(node).split())) for node in rules.value)
        return Source(name, tuple(parts), filters=_filters(mappings, "filters"))
    raise AuditlensError(
        f"{name} is YAML, but holds no rules of Auditbeat, go-audit or a MachineConfig"
    )
