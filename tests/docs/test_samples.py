"""Runs the code samples of the manual, each page's in order, in a folder like the root."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(folder, *words):
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"{words[-1]}\n{result.stdout}\n{result.stderr}"


def build_and_run_project(folder):
    """Against an installed copy, with nothing else to help CMake find it."""
    run(folder, "cmake", "--install", ROOT / "build" / "release", "--prefix", "prefix")
    run(folder, "cmake", "-G", "Ninja", "-B", "project", f"-DCMAKE_PREFIX_PATH={folder}/prefix")
    run(folder, "cmake", "--build", "project")
    run(folder, "project/attach")
    run(folder, "prefix/bin/quantscope", "calibrate", "--help")


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_work(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "release").symlink_to(ROOT / "build" / "release")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            run(tmp_path, sys.executable, "-c", code)
        elif language == "sh":
            run(tmp_path, "bash", "-euc", code)
        elif language == "cpp":
            (tmp_path / "main.cc").write_text(code)
        elif language == "cmake":
            (tmp_path / "CMakeLists.txt").write_text(code)
            build_and_run_project(tmp_path)
        elif language == "py":  # It needs a user's own data or packages.
            compile(code, page.name, "exec")
        else:  # The entry points, which would start these tests again.
            assert language == "console"
            scripts = re.findall(r"^scripts/\S+", code, re.M)
            assert scripts and all((ROOT / script).is_file() for script in scripts)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target
        assert linked.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower().replace("+", "")
