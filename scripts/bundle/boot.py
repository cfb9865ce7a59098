"""The first Python that runs in the copies that carry their own interpreter.

It is compiled into launcher.c as `_auditlens_boot`, and imports every other module from the archive
that follows the launcher in its file. That takes one syscall a module and opens no file, which
matters where a rule logs each one.

Files have names such as `lib/zlib.so`. In a package, those that are not bytecode lie under `ROOT`.
The single file holds them all, and copies one to a sealed file in memory when it is needed.
"""

# Only modules that are built into the interpreter can be imported here.
import _imp
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_launcher = __import__("_auditlens_launcher")  # launcher.c defines it
_contents = __import__("_auditlens_contents")  # executable.py writes it
SINGLE_FILE: bool = _contents.SINGLE_FILE
PLACES: dict[str, tuple[int, int]] = _contents.PLACES  # a file's offset and size in the archive
MODULES: dict[str, str] = _contents.MODULES  # a module's file
NEEDS: dict[str, list[str]] = _contents.NEEDS  # the libraries that a native file links to
PROGRAMS: set[str] = _contents.PROGRAMS

ROOT = sys.executable if SINGLE_FILE else os.path.dirname(os.path.dirname(sys.executable))
PYC_HEADER = 16

_own_file = -1
_copies: dict[str, str] = {}  # the paths that `on_disk` has given out
_loaded: set[str] = set()
_loads = iter(range(1, sys.maxsize))


def _read(name: str) -> bytes:
    offset, size = PLACES[name]
    data = os.pread(_own_file, size, offset)
    if len(data) < size:
        print(f"auditlens: {sys.executable} is cut short\n  fix: copy it again", file=sys.stderr)
        sys.exit(2)
    return data


def _copy_to_memory(name: str) -> int:
    return int(_launcher.copy_to_memory(os.path.basename(name), *PLACES[name], name in PROGRAMS))


class _Loadable:
    """Gives the path from which to load a native file, once those that it needs are loaded."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> str:
        _load_libraries_of(self._name)
        if not SINGLE_FILE:
            return f"{ROOT}/{self._name}"
        self._fd = _copy_to_memory(self._name)
        # Descriptors are reused, and the C library would take a path that it has seen for the
        # file that it loaded then. So each path has its own number of slashes.
        return f"/proc/self/fd{'/' * next(_loads)}/{self._fd}"

    def __exit__(self, *_: object) -> None:
        if SINGLE_FILE:
            os.close(self._fd)


def _load_libraries_of(name: str) -> None:
    """The C library then finds them loaded, and looks in none of the host's folders."""
    for library in NEEDS.get(name, ()):
        if library not in _loaded:
            with _Loadable(library) as path:
                _launcher.load_library(os.fsencode(path))
            _loaded.add(library)


class Importer:
    """A finder and loader, as `sys.meta_path` takes them."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if not (file := MODULES.get(name)):
            return None
        origin = f"{ROOT}/{file.removesuffix('c')}"
        spec = ModuleSpec(name, self, origin=origin)  # type: ignore[arg-type]
        spec.has_location = True
        if file.endswith("/__init__.pyc"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> object:
        if (file := MODULES[spec.name]).endswith(".pyc"):
            return None
        with _Loadable(file) as path:
            return _imp.create_dynamic(ModuleSpec(spec.name, spec.loader, origin=path))

    def exec_module(self, module: "ModuleType") -> None:
        names = vars(module)
        if (file := MODULES[names["__spec__"].name]).endswith(".pyc"):
            exec(marshal.loads(_read(file)[PYC_HEADER:]), names)
        else:
            _imp.exec_dynamic(module)


def on_disk(path: str) -> str:
    """See `auditlens.bundled`."""
    name = path.removeprefix(f"{ROOT}/")
    _load_libraries_of(name)
    if name not in PLACES:
        return path
    if name not in _copies:  # to a child, /proc/self would be its own descriptors
        _copies[name] = f"/proc/{os.readlink('/proc/self')}/fd/{_copy_to_memory(name)}"
    return _copies[name]


def files_in(folder: str) -> list[str]:
    paths = (f"{ROOT}/{name}" for name in PLACES)
    return [path for path in paths if os.path.dirname(path) == folder]


def main(own_file: int) -> None:
    """`own_file` is the launcher's descriptor of its file."""
    global _own_file
    _own_file = own_file
    sys.meta_path.insert(-1, Importer())  # after the built-in modules, and before any folder
    if not SINGLE_FILE:
        sys.path.append(f"{ROOT}/report")  # the auditlens-report package

    from auditlens.start import main as start

    sys.exit(start())
