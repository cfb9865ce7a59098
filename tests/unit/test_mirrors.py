"""Each ctypes struct against the C struct that it mirrors, as the compiled object's BTF has it."""

import ctypes
import json
import subprocess
from ctypes import c_uint32, c_uint64
from functools import cache

import pytest

from auditlens.impact import maps as calls
from auditlens.probes import checked, heads, latency, libbpf, lists
from auditlens.top import maps
from support import ROOT

# An object, one of its maps, and the types in which Python holds that map's key and value.
MAPS = [
    ("calls", "ignored", c_uint32, calls.Ignored),
    ("calls", "shapes", c_uint32, calls.Shape),
    ("calls", "counts", c_uint32, calls.Counts),
    ("calls", "effort", c_uint32, calls.Effort),
    ("calls", "samples", c_uint32, calls.RawCall),
    ("entries", "exchange", c_uint32, lists.Exchange),
    ("entries", "offsets", c_uint32, lists.KernelOffsets),
    ("heads", "caught", c_uint32, heads.Caught),
    ("latency", "config", c_uint32, latency.LatencyConfig),
    ("latency", "rows", c_uint32, latency.LatencyRow),
    ("latency", "shared_rows", c_uint32, latency.LatencyRow),
    ("latency", "losses", c_uint32, latency.Losses),
    ("top", "settings", c_uint32, maps.Settings),
    ("top", "meters", c_uint32, maps.Meters),
    ("top", "tallies", maps.TallyKey, maps.TallyValue),
    ("top", "processes", maps.ProcessKey, maps.ProcessValue),
    ("top", "symbols", c_uint64, c_uint64),
]
INSIDE_OTHERS = {calls.Location, checked.KernelEntry, lists.KernelProcess}


@cache
def btf_of(name, arch):
    path = ROOT / f"bpf/objects/{arch}/{name}.bpf.o"
    dumped = subprocess.check_output(["/usr/sbin/bpftool", "--json", "btf", "dump", "file", path])
    return {found["id"]: found for found in json.loads(dumped)["types"]}


def resolved(types, number):
    while types[number]["kind"] in ("VAR", "PTR", "TYPEDEF", "CONST", "VOLATILE"):
        number = types[number]["type_id"]
    return types[number]


def shape_in_c(types, number):
    """A size, with each member's name, offset and shape. An array of numbers is just its size."""
    found = resolved(types, number)
    if found["kind"] == "ARRAY":
        size, members = shape_in_c(types, found["type_id"])
        return size * found["nr_elems"], members
    return found["size"], [
        (member["name"], member["bits_offset"] // 8, shape_in_c(types, member["type_id"]))
        for member in found.get("members", ())
    ]


def shape_in_python(kind):
    element = kind._type_ if issubclass(kind, ctypes.Array) else kind
    return ctypes.sizeof(kind), [
        (name, getattr(element, name).offset, shape_in_python(member))
        for name, member in getattr(element, "_fields_", ())
    ]


def shapes_of_map(name, map_name, arch):
    types = btf_of(name, arch)
    (variable,) = [t for t in types.values() if (t["kind"], t["name"]) == ("VAR", map_name)]
    members = {m["name"]: m["type_id"] for m in resolved(types, variable["id"])["members"]}
    return shape_in_c(types, members["key"]), shape_in_c(types, members["value"])


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize(("name", "map_name", "key", "value"), MAPS)
def test_names_offsets_and_sizes_are_those_of_the_c(name, map_name, key, value, arch):
    assert (shape_in_python(key), shape_in_python(value)) == shapes_of_map(name, map_name, arch)


def test_two_members_in_each_others_places_are_noticed():
    class Swapped(ctypes.Structure):
        _fields_ = latency.Losses._fields_[::-1]

    assert shape_in_python(Swapped) != shapes_of_map("latency", "losses", "x86_64")[1]


def test_no_mirror_is_left_out():
    ours = {k for k in ctypes.Structure.__subclasses__() if k.__module__.startswith("auditlens.")}
    compared = {kind for _, _, *kinds in MAPS for kind in kinds} | INSIDE_OTHERS
    assert ours - compared == {libbpf._OpenOptions}  # it is libbpf's own, and says its size
