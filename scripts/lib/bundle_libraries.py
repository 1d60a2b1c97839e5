"""bundle_libraries.py PACKAGE PREFIX: makes an unpacked wheel independent of its conda environment.

auditwheel would leave out libstdc++, which most systems have in too old a version. Libraries that
are merely copied would also meet their twins in the user's process, such as PyTorch's protobuf or
OpenMP. So every copy gets a name of its own, and so does every symbol and version that it
defines.
"""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

SUFFIX = "-quantscope.so"
# Every manylinux system has these, and the unwinder must be one for the whole process.
FROM_THE_SYSTEM = {"libgcc_s.so.1", "libz.so.1"}


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_binary(path: Path) -> bool:
    return path.is_file() and path.read_bytes()[:4] == b"\x7fELF"


def needed_from(prefix: Path, binaries: list[Path]) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", run("ldd", *binaries))
    paths = {name: Path(path).resolve() for name, path in found if name not in FROM_THE_SYSTEM}
    return {name: path for name, path in paths.items() if path.is_relative_to(prefix)}


def defined_symbols(library: Path) -> set[str]:
    lines = run("nm", "--dynamic", "--defined-only", library).splitlines()
    # The symbols of type A are the names of versions.
    return {name.split("@")[0] for _, kind, name in map(str.split, lines) if kind != "A"}


def copy_licences(prefix: Path, libraries: set[Path], folder: Path) -> None:
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if not libraries.isdisjoint(prefix / file for file in package["files"]):
            (folder / package["name"]).mkdir(parents=True)
            (folder / package["name"] / "SPDX").write_text(f"{package['license']}\n")
            for text in Path(package["extracted_package_dir"]).glob("info/licenses/**/*"):
                if text.is_file():
                    shutil.copy(text, folder / package["name"])


def bundle(libraries: dict[str, Path], users: list[Path], folder: Path) -> list[Path]:
    """Copies the libraries into the folder, and makes them and their users use the new names."""
    names = {name: name.replace(".so", SUFFIX, 1) for name in libraries}
    replacements = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    copies = [Path(shutil.copy(path, folder / names[name])) for name, path in libraries.items()]
    run("strip", "--strip-debug", *copies)
    symbols = {symbol for copy in copies for symbol in defined_symbols(copy)}
    with tempfile.NamedTemporaryFile("w") as renaming:
        renaming.writelines(f"{symbol} quantscope{symbol}\n" for symbol in sorted(symbols))
        renaming.flush()
        for binary in users + copies:
            run("patchelf", "--rename-dynamic-symbols", renaming.name, binary)
            run("patchelf", *replacements, binary)
            relative = os.path.relpath(folder, binary.parent)
            run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{relative}", binary)
    for copy in copies:
        run("patchelf", "--set-soname", copy.name, copy)
    return copies


def rename_bundled_versions(binary: Path) -> None:
    """Puts them in lower case, so that nothing takes GLIBCXX_3.4.32 for a demand on the system."""
    content = bytearray(binary.read_bytes())
    elf = ELFFile(io.BytesIO(bytes(content)))

    def rename(section: Any, old_hash: int, name_offset: int, name: str) -> None:
        new = name.lower().encode()
        start = section.stringtable["sh_offset"] + name_offset
        content[start : start + len(new)] = new
        # The record that holds a name holds its hash too.
        at = content.index(old_hash.to_bytes(4, "little"), section["sh_offset"])
        content[at : at + 4] = ELFHashTable.elf_hash(new).to_bytes(4, "little")

    for section in elf.iter_sections("SHT_GNU_verdef"):
        for version, names in list(section.iter_versions())[1:]:  # The first is the file's name.
            name = next(names)
            rename(section, version["vd_hash"], name["vda_name"], name.name)
    for section in elf.iter_sections("SHT_GNU_verneed"):
        for library, versions in section.iter_versions():
            for version in versions if SUFFIX in library.name else ():
                rename(section, version["vna_hash"], version["vna_name"], version.name)
    binary.write_bytes(content)


def main() -> None:
    package, prefix = (Path(argument).resolve() for argument in sys.argv[1:])
    # Headers are of no use without the names that they declare.
    for for_developers in ("include", "lib/cmake"):
        shutil.rmtree(package / for_developers)
    ours = [path for path in package.rglob("*") if is_binary(path)]
    run("strip", *ours)
    libraries = needed_from(prefix, ours)
    copies = bundle(libraries, ours, package / "lib")
    # Highway needs arithmetic that older systems' libgcc lacks. It never uses the unwinder.
    libgcc = {"libgcc_s.so.1": (prefix / "lib" / "libgcc_s.so.1").resolve()}
    copies += bundle(libgcc, list(package.glob("lib/libhwy-*")), package / "lib")
    for binary in ours + copies:
        rename_bundled_versions(binary)
    copy_licences(prefix, {*libraries.values(), *libgcc.values()}, package / "licenses")


if __name__ == "__main__":
    main()
