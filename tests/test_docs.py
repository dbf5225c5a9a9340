"""The examples in the README and the docs run as written, and their links lead somewhere."""

import re
import shlex
import shutil

import click
import pytest

from tests.support import studies
from tests.support.commands import run_wsau
from tests.support.paths import ROOT
from wsau_app.cli import wsau as command
from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.learning.knowledge import load_knowledge

PAGES = [ROOT / "README.md", ROOT / "pretrained" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
UNAVAILABLE_INPUTS = ("camera:", "CK+", "--scheduler")


def find_code_blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, r"\w+")], ids=lambda p: p.name
)
def test_examples(page, clip, labelled_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "videos").mkdir()
    for name, source in (
        ("interview.mp4", clip),
        ("videos/a.mp4", clip),
        ("photo.jpg", SAMPLE_IMAGE),
    ):
        shutil.copy(source, name)
    studies.write_bids_log(tmp_path / "log.tsv", (1.2, 0.5, "joy"))
    studies.write_manifest(tmp_path / "study.csv", "interview.mp4,P1,,,log.tsv")
    for line in "".join(find_code_blocks(page, "sh|bash")).splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "wsau" and any(word in line for word in UNAVAILABLE_INPUTS):
            command.get_command(click.Context(command), words[0]).make_context("wsau", words[1:])
        elif program == "wsau":
            run_wsau(*words)
    exec("\n".join(find_code_blocks(page, "python")), {})
    for block in find_code_blocks(page, "toml"):
        (tmp_path / "own.toml").write_text(block)
        run_wsau("train", "faces", "-o", "own", "--knowledge", "own.toml", "--overwrite")
        assert load_knowledge(tmp_path / "own.toml").aus


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w ]", "", h).lower().replace(" ", "-") for h in headings]
