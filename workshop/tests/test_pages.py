"""Each page from top to bottom: its starter fails for the reason shown, and its solution passes."""

import re
import shutil
from pathlib import Path

import pytest
from pages import commands, paste, shows

WORKSHOP = Path(__file__).parents[1]


@pytest.mark.parametrize("number", range(1, 13), ids="{:02}".format)
def test_the_starter_fails_and_the_solution_passes_as_the_page_shows(root, number):
    shutil.rmtree(root / f"mine/{number}", ignore_errors=True)
    [folder] = root.glob(f"{number:02}-*")

    assert paste(folder / "README.md", root, real_make=number == 2) == [2]
    assert paste(folder / "solution/README.md", root, real_make=number == 2) == [0]


def test_the_step_up_takes_over_from_kopf_and_defers_a_cleanup(root):
    paste(root / "07-never-succeeds/step-up.md", root)


def test_an_exercises_page_gives_the_reason_and_only_links_to_hints_and_solution():
    for page in WORKSHOP.glob("[0-9]*/README.md"):
        text = page.read_text()
        assert "**Goal:**" in text and "(hints.md)" in text
        assert "<details>" not in text and text.count("solution/") == 1
        assert any(line.startswith("- ") for each in commands(page) for line in each.shown)


@pytest.mark.parametrize(
    ("output", "same"),
    [("a  1\nb\nc (2)", True), ("c (2)\na 1", False), ("a 1", False), ("xa 1\nc (2)", False)],
)
def test_output_must_have_the_lines_that_are_shown_in_their_order(output, same):
    assert shows(output, ["a 1", "c (...)"]) == same


def test_the_links_of_every_page_lead_somewhere():
    for page in [*WORKSHOP.glob("*.md"), *WORKSHOP.glob("[0-9]*/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / file).exists(), f"{page}: {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text())
                anchors = [re.sub(r"[^-\w ]", "", it).lower().replace(" ", "-") for it in headings]
                assert anchor in anchors, f"{page}: {file}#{anchor}"
