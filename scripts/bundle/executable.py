"""Writing the program: launcher.c, followed by a zip archive that boot.py reads."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import run_tool
from bundle import elf
from bundle.contents import LIBPYTHON
from bundle.runtime import HOME, PYTHON, Runtime

HERE = Path(__file__).parent
LAUNCHER_ROOM = 256 << 10  # the archive starts here, so its offsets are known before compiling
PYC_HEADER = 16
# Python imports these before boot.py can run.
_EARLY_MODULES = ("encodings", "encodings.aliases", "encodings.utf_8")
# Once these are loaded, no library searches its own folders for them.
_SYSTEM_LIBRARIES = ("-ldl", "-lm", "-lpthread", "-lutil")

Places = Mapping[str, tuple[int, int]]


def _write_archive(target: Path, root: Path, names: Iterable[str]) -> Places:
    """Nothing is compressed, so that a file can be read where it lies."""
    places = {}
    with target.open("wb") as stream:
        stream.seek(LAUNCHER_ROOM)
        with zipfile.ZipFile(stream, "w") as archive:
            for name in names:
                data = (root / name).read_bytes()
                archive.writestr(zipfile.ZipInfo(name), data)
                places[name] = (stream.tell() - len(data), len(data))
    return places


def _module_name(file: str) -> str | None:
    path = Path(file).relative_to("lib")
    if path.suffix != ".pyc" and ".cpython-" not in path.name:
        return None
    return ".".join([*path.parent.parts, path.name.partition(".")[0]]).removesuffix(".__init__")


def _needs(root: Path) -> dict[str, list[str]]:
    natives = {path.name: path for path in elf.native_files(root / "lib")}
    needs = {}
    for path in elf.native_files(root / "lib"):
        if names := elf.needed_libraries(path):
            needs[str(path.relative_to(root))] = [str(natives[n].relative_to(root)) for n in names]
    return needs


def _frozen_table(modules: Mapping[str, Path]) -> str:
    """Bytecode as C, in the form of Python's table of frozen modules."""
    arrays, rows = [], []
    for number, (name, file) in enumerate(modules.items()):
        code = file.read_bytes()[PYC_HEADER:]
        arrays.append(f"static const unsigned char code{number}[] = {{{str(list(code))[1:-1]}}};")
        rows.append(f'{{"{name}", code{number}, {len(code)}, {int(file.stem == "__init__")}}},')
    return "\n".join([*arrays, "static const struct _frozen FROZEN_MODULES[] = {", *rows, "{0}};"])


def _write_header(
    runtime: Runtime, root: Path, places: Places, single_file: bool, work: Path
) -> None:
    files = sorted(str(path.relative_to(root)) for path in root.glob("lib/**/*") if path.is_file())
    modules = {module: file for file in files if (module := _module_name(file))}
    programs = [file for file in files if elf.is_native(root / file) and ".so" not in file]
    (work / "_auditlens_contents.py").write_text(
        f"SINGLE_FILE = {single_file}\nPLACES = {places}\nMODULES = {modules}\n"
        f"NEEDS = {_needs(root)}\nPROGRAMS = set({programs})\n"
    )
    (work / "_auditlens_boot.py").write_bytes((HERE / "boot.py").read_bytes())
    runtime.compile_bytecode(work, HOME / "bin", "-b")
    frozen = {name: root / modules[name] for name in _EARLY_MODULES}
    frozen.update((path.stem, path) for path in sorted(work.glob("*.pyc")))

    offset, size = places.get(f"lib/{LIBPYTHON}", (0, 0))
    (work / "contents.h").write_text(
        f'#define SINGLE_FILE {int(single_file)}\n#define LIBPYTHON "{LIBPYTHON}"\n'
        f"#define LIBPYTHON_OFFSET {offset}\n#define LIBPYTHON_SIZE {size}\n"
        f"{_frozen_table(frozen)}\n"
    )


def write_executable(runtime: Runtime, root: Path, target: Path, single_file: bool) -> None:
    """The single file holds all of `root` but Python source. A package's holds the bytecode."""
    files = sorted(path for path in root.rglob("*") if path.is_file() and path.suffix != ".py")
    held = [path for path in files if single_file or path.suffix == ".pyc"]
    target.parent.mkdir(parents=True, exist_ok=True)
    places = _write_archive(target, root, (str(path.relative_to(root)) for path in held))
    with tempfile.TemporaryDirectory() as name:
        _write_header(runtime, root, places, single_file, work := Path(name))
        run_tool(
            [
                *(*runtime.compiler, "-O2", "-Wall", "-Werror", "-s", "-fPIE", "-pie"),
                *("-fstack-protector-strong", "-D_FORTIFY_SOURCE=2", "-Wl,-z,relro,-z,now"),
                *(f"-I{work}", f"-I{runtime.prefix}/include/python{PYTHON}", HERE / "launcher.c"),
                *("-Wl,--no-as-needed", *_SYSTEM_LIBRARIES, "-o", work / "launcher"),
            ]
        )
        elf.require_old_glibc(work)
        launcher = (work / "launcher").read_bytes()
    if len(launcher) > LAUNCHER_ROOM:
        raise AuditlensError(f"the launcher takes {len(launcher):,} bytes", "raise LAUNCHER_ROOM")
    with target.open("r+b") as stream:
        stream.write(launcher)
    os.chmod(target, 0o755)
