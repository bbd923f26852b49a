"""`intrinlab lab` copies the lessons out, never over a user's file, and opens them."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from intrinlab.cli import main

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
FIRST, SECOND = LESSONS[0].name, LESSONS[1].name


@pytest.fixture(autouse=True)
def opened(tmp_path, monkeypatch):
    """Where JupyterLab was started, and with which arguments."""
    calls = []
    jupyterlab = SimpleNamespace(main=lambda argv: calls.append((Path.cwd(), argv)))
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", jupyterlab)
    monkeypatch.chdir(tmp_path)
    return calls


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize("given", [[], ["a new/földer"]], ids=["default", "named"])
def test_it_copies_every_lesson_and_opens_the_first(given, tmp_path, opened):
    main(["lab", *given])
    folder = tmp_path / (given[0] if given else "intrinlab-lessons")
    assert contents(folder.iterdir()) == contents(LESSONS)
    assert opened == [(folder, [FIRST])]


def test_an_edit_is_kept_and_a_deleted_lesson_comes_back(tmp_path, capsys, opened):
    main(["lab", ".", "--copy-only"])
    (tmp_path / FIRST).write_text("mine")
    (tmp_path / SECOND).unlink()
    main(["lab", ".", "--copy-only"])
    assert contents(tmp_path.iterdir()) == contents(LESSONS) | {FIRST: b"mine"}
    assert f"1 copied, {len(LESSONS) - 1} already there" in capsys.readouterr().out
    assert not opened


def test_a_link_to_nowhere_is_the_users_too(tmp_path):
    (tmp_path / FIRST).symlink_to("elsewhere")
    main(["lab", ".", "--copy-only"])
    assert (tmp_path / FIRST).is_symlink() and not (tmp_path / "elsewhere").exists()


def test_half_a_lesson_does_not_pass_for_an_edit(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("{")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space left"):
        patch.setattr(Path, "write_bytes", fill_the_disk)
        main(["lab", "."])
    main(["lab", "."])
    assert contents(tmp_path.iterdir()) == contents(LESSONS)


@pytest.mark.parametrize("folder", ["file", "file/below"])
def test_a_file_in_the_way_is_named(folder, tmp_path, opened):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(SystemExit, match=r"DIR '.*file.*' cannot hold the lessons"):
        main(["lab", folder])
    assert (tmp_path / "file").read_text() == "mine" and not opened


def test_without_jupyterlab_it_still_copies(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", None)
    with pytest.raises(SystemExit, match=r"this needs jupyterlab.*\[lab\]"):
        main(["lab", "."])
    assert (tmp_path / FIRST).exists()
