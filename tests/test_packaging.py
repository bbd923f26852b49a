"""The wheel works away from the clone, and no install line can fetch a stranger's package."""

import email
import importlib.metadata
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

import intrinlab as il

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
LESSONS = sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that holds the wheel's contents."""
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def run_python(installed, folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(installed), "PATH": ""}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_parallel_kernel_runs_from_the_wheel_with_no_extra(installed, tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "pygments", "threadpoolctl", "tqdm", "unicorn"]))
import numpy as np, intrinlab as il
A = il.te.placeholder((9,), "int64")
B = il.te.compute((9,), lambda i: A[i] + i)
s, out = il.te.create_schedule(B.op), np.zeros(9, "int64")
s[B].parallel(B.op.axis[0])
il.build(s, [A, B])(np.arange(9), out)
assert (out == 2 * np.arange(9)).all()
print(il.__file__)
"""
    assert Path(run_python(installed, tmp_path, "-c", code).strip()).is_relative_to(installed)


def test_the_wheel_hands_out_the_lessons_and_the_manual(installed, tmp_path):
    run_python(installed, tmp_path, "-m", "intrinlab", "lab", ".", "--copy-only")
    assert sorted(path.name for path in tmp_path.iterdir()) == [*LESSONS, "manual"]
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/images/*")]
    assert all((tmp_path / "manual" / page.relative_to(ROOT / "docs")).exists() for page in pages)
    assert list(installed.glob("intrinlab/lab_settings/labconfig/*.json"))


def test_the_wheel_holds_one_package_which_does_not_require_itself(installed):
    details = f"intrinlab-{il.__version__}.dist-info"
    assert {path.name for path in installed.iterdir()} == {"intrinlab", details}
    metadata = email.message_from_bytes((installed / details / "METADATA").read_bytes())
    assert not [line for line in metadata.get_all("Requires-Dist") if "intrinlab" in line]


@pytest.mark.parametrize(
    ("system", "machine", "has_wheels"),
    [("win32", "ARM64", False), ("win32", "AMD64", True), ("darwin", "arm64", True),
     ("linux", "aarch64", True)],
)  # fmt: skip
def test_the_lab_extra_asks_only_for_what_has_a_wheel(installed, system, machine, has_wheels):
    (wheel,) = importlib.metadata.distributions(path=[str(installed)])
    there = {"sys_platform": system, "platform_machine": machine, "extra": "lab"}
    listed = [Requirement(line) for line in wheel.requires]
    asked = {(x.name, x.specifier) for x in listed if not x.marker or x.marker.evaluate(there)}
    optional = {
        (x.name, x.specifier) for x in map(Requirement, EXTRAS["emulator"] + EXTRAS["opencl"])
    }
    assert asked & optional == (optional if has_wheels else set())
    assert "jupyterlab" in dict(asked)


def test_the_conda_environment_asks_for_what_the_lab_extra_does():
    lab = {line.partition(";")[0] for line in EXTRAS["lab"][1:]} - set(EXTRAS["emulator"])
    wanted = {*PROJECT["dependencies"], *EXTRAS["viz"], *lab}
    text = (ROOT / "environment.yml").read_text().replace("matplotlib-base", "matplotlib")
    assert wanted | {f"python{PROJECT['requires-python']}"} <= set(re.findall(r"- (\S+)", text))


def test_nothing_says_to_install_the_package_by_its_name():
    by_name = re.compile(r"pip install[^`\n]*?[ \"']intrinlab(\[[\w,]*\])?(?![\w\[-]| @ )")
    assert by_name.search('pip install -U "intrinlab[lab]"')
    patterns = "README.md", "docs/**/*.md", "intrinlab/**/*.py", "notebooks/*.ipynb"
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    assert not [path for path in paths if by_name.search(path.read_text("utf-8"))]
