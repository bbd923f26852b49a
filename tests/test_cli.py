"""`intrinlab lab` copies the lessons and the manual, never over a reader's work, and opens them."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from intrinlab import cli
from intrinlab.cli import main

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
FIRST, SECOND = LESSONS[0].name, LESSONS[1].name


@pytest.fixture(autouse=True)
def opened(tmp_path, monkeypatch):
    """The arguments with which JupyterLab was started."""
    calls = []
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", SimpleNamespace(main=calls.append))
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", "")
    monkeypatch.chdir(tmp_path)
    return calls


def assert_has_every_lesson(folder):
    assert {path.name for path in folder.iterdir()} == {"manual", *(x.name for x in LESSONS)}
    for lesson in LESSONS:
        copy = (folder / lesson.name).read_bytes()
        assert copy.replace(b"](manual/", b"](../docs/") == lesson.read_bytes()


@pytest.mark.parametrize(
    ("words", "folder", "flags"),
    [("", "intrinlab-lessons", []), ("new/földer", "new/földer", []),
     ("--port 8932 --no-browser", "intrinlab-lessons", ["--port=8932", "--no-browser"]),
     ("mine --port=8932", "mine", ["--port=8932"]),
     ("--no-browser mine --log-level WARN", "mine", ["--no-browser", "--log-level=WARN"])],
)  # fmt: skip
def test_it_copies_every_lesson_and_opens_the_first(words, folder, flags, tmp_path, opened):
    main(["lab", *words.split()])
    assert_has_every_lesson(tmp_path / folder)
    own = [f"--ServerApp.root_dir={tmp_path / folder}", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    assert opened == [own + flags]


@pytest.mark.parametrize("words", ["one two", "--copy-only --port 1"])
def test_a_word_that_nothing_would_use_is_refused(words, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["lab", *words.split()])
    assert "unrecognized arguments" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_every_link_in_the_copy_leads_to_a_file(tmp_path):
    main(["lab", "--copy-only", "."])
    texts = {page: page.read_text("utf-8") for page in tmp_path.glob("manual/*.md")}
    for lesson in tmp_path.glob("*.ipynb"):
        cells = json.loads(lesson.read_bytes())["cells"]
        texts[lesson] = "".join("".join(x["source"]) for x in cells if x["cell_type"] == "markdown")
    links = [
        path.parent / link
        for path, text in texts.items()
        for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", text)
    ]
    assert len(links) > len(LESSONS) and not [link for link in links if not link.exists()]


def test_a_folder_from_the_first_release_keeps_its_edits_and_gains_the_rest(tmp_path, capsys):
    (tmp_path / FIRST).write_text("mine")
    main(["lab", ".", "--copy-only"])
    assert (tmp_path / FIRST).read_text() == "mine"
    assert (tmp_path / SECOND).exists() and (tmp_path / "manual" / "installing.md").exists()
    assert f"{len(LESSONS) - 1} copied, 1 already there" in capsys.readouterr().out


def test_a_deleted_lesson_comes_back(tmp_path, opened):
    main(["lab", ".", "--copy-only"])
    (tmp_path / SECOND).unlink()
    main(["lab", ".", "--copy-only"])
    assert_has_every_lesson(tmp_path)
    assert not opened


def test_a_new_version_renews_the_pages_that_the_reader_did_not_edit(tmp_path, monkeypatch):
    shipped, manual = tmp_path / "package" / "manual", tmp_path / "lab" / "manual"
    shipped.mkdir(parents=True)
    monkeypatch.setattr(cli, "_PACKAGE", shipped.parent)
    for version in ("old", "new"):
        for name in ("read.md", "edited.md"):
            (shipped / name).write_text(f"{version} {name}")
        main(["lab", "lab", "--copy-only"])
        if version == "old":
            (manual / "edited.md").write_text("mine")
    assert (manual / "read.md").read_text() == "new read.md"
    assert (manual / "edited.md").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="there a link takes a privilege")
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
    assert_has_every_lesson(tmp_path)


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
