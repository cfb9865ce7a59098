"""Download and unpack Debian packages with a private apt state. Nothing is installed."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import require, run_tool

DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def mirror(label: str) -> str | None:
    """The address that this host's apt uses for the archive `Debian` or `Debian-Security`."""
    variable = "AUDITLENS_MIRROR" if label == "Debian" else "AUDITLENS_SECURITY_MIRROR"
    if chosen := os.environ.get(variable):
        return chosen
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
    if indexed := run_tool([*query, f"Label: {label}"]).split():
        return indexed[0].decode()
    configured = run_tool([*query, "--no-release-info"]).decode().split()
    return next((uri for uri in configured if uri.endswith(f"/{label.lower()}/")), None)


def _sources(suite: str) -> list[tuple[str, str]]:
    main = mirror("Debian")
    if not main:
        raise AuditlensError(
            "this host's apt sources name no Debian mirror",
            "set AUDITLENS_MIRROR to the address of one",
        )
    sources = [(main, suite)]
    if "-" not in suite and (security := mirror("Debian-Security")):
        sources.append((security, f"{suite}-security"))
    return sources


class Archive:
    """One suite of Debian for one architecture, with its indexes kept under `state`.

    With the kind "deb-src" it serves source packages.
    """

    def __init__(self, suite: str, arch: str, state: Path, kind: str = "deb") -> None:
        require("apt-get", "apt")
        if not KEYRING.exists():
            raise AuditlensError(
                "the lab cannot check Debian's signatures", "install debian-archive-keyring"
            )
        self.suite = suite
        self._state = state
        for folder in ("lists/partial", "archives/partial", "empty"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(
            "".join(
                f"{kind} [signed-by={KEYRING}] {uri} {name} main\n" for uri, name in _sources(suite)
            )
        )
        (state / "apt.conf").write_text(f"""
            Dir::State "{state}"; Dir::State::status "{state}/status"; Dir::Cache "{state}";
            Dir::Etc::SourceList "{state}/sources.list"; Dir::Etc::SourceParts "{state}/empty";
            Dir::Etc::Preferences "{state}/status"; Dir::Etc::PreferencesParts "{state}/empty";
            Dir::Cache::pkgcache "pkgcache.bin"; Dir::Cache::srcpkgcache "srcpkgcache.bin";
            #clear APT::Update; #clear DPkg; #clear APT::Architectures; #clear APT::Default-Release;
            APT::Architecture "{DEBIAN_ARCH[arch]}";
            APT::Architectures {{ "{DEBIAN_ARCH[arch]}"; }};
            APT::Install-Recommends "false"; APT::Sandbox::User "root"; Debug::NoLocking "true";
            Acquire::Languages "none"; Acquire::Retries "3";
        """)
        self._apt("apt-get", "update", "--error-on=any")

    def _apt(self, program: str, *arguments: str, cwd: Path | None = None) -> str:
        command = ["env", "LC_ALL=C", program, "-c", str(self._state / "apt.conf"), *arguments]
        return run_tool(command, cwd=cwd).decode()

    def dependencies(self, package: str) -> list[str]:
        return re.findall(r"Depends: (\S+)", self._apt("apt-cache", "depends", package))

    def download(self, package: str) -> Path:
        """One package, without its dependencies."""
        self._apt("apt-get", "download", package, cwd=self._state)
        return next(self._state.glob(f"{package}_*.deb"))

    def download_source(self, package: str, folder: Path) -> None:
        """Unpack a source package into `folder`, with Debian's patches."""
        self._apt("apt-get", "source", "--download-only", package, cwd=self._state)
        description = next(self._state.glob(f"{package}_*.dsc"))
        run_tool([require("dpkg-source", "dpkg-dev"), "--no-copy", "-x", description, folder])

    def download_closure(self, packages: Sequence[str]) -> list[Path]:
        """The packages and all that they depend on."""
        self._apt("apt-get", "install", "--download-only", "--yes", *packages)
        return sorted((self._state / "archives").glob("*.deb"))


def unpack(deb: Path, root: Path, *tar_options: str) -> None:
    """Extract a package's files. Its maintainer scripts never run."""
    tar = ["tar", "-x", "-C", str(root), "--no-same-owner", "--keep-directory-symlink"]
    run_tool([*tar, *tar_options], stdin=run_tool(["dpkg-deb", "--fsys-tarfile", deb]))
