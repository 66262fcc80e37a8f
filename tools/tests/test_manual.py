"""The pages that no other test reads: their links, their make targets and their examples."""

import asyncio
import inspect
import re
import subprocess
import textwrap
from pathlib import Path

import finalizers
from finalizers import lifecycle
from support import signatures

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for folder in (".", "docs", "examples/*", "operators/*", "shared/*", "workshop", "workshop/*")
    for page in ROOT.glob(f"{folder}/*.md")
]


def blocks(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def test_every_relative_link_leads_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose(page))
    ]
    assert len(links) > 30
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


def test_every_link_to_a_section_leads_to_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return [re.sub(r"[^-\w ]", "", each).lower().replace(" ", "-") for each in headings]

    links = [
        (page, page.parent / file if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert len(links) > 30
    assert [link for link in links if link[2] not in anchors(link[1])] == []


def test_the_api_page_has_the_signature_of_every_public_name():
    assert sorted(signatures.names_shown()) == sorted(finalizers.__all__)
    assert signatures.PAGE.read_text() == signatures.page(), "run `make api-page`"


def test_the_api_pages_tables_explain_only_names_in_its_signatures():
    code = "".join(block[0] for block in signatures.BLOCK.finditer(signatures.PAGE.read_text()))
    cells = re.findall(r"(?m)^\| (`[^|]*)\|", signatures.PAGE.read_text())
    named = {name for cell in cells for name in re.findall(r"`(\w+)", cell)}
    assert len(named) > 15
    assert named - set(re.findall(r"\w+", code)) == set()


def test_the_api_pages_prose_uses_only_names_that_exist():
    source = "".join(path.read_text() for path in Path(finalizers.__file__).parent.rglob("*.py"))
    named = set(re.findall(r"`(\w+)`", prose(signatures.PAGE)))
    assert len(named) > 50
    assert named - set(re.findall(r"\w+", source)) == {"FINALIZERS_RESYNC"}


def test_the_walk_through_a_deletion_names_and_quotes_the_real_code():
    page = ROOT / "docs/architecture.md"
    links = re.findall(r"\[`(\w+)`\]\(([^)]+\.py)\)", page.read_text())
    assert len(links) > 10
    for name, file in links:
        assert re.search(rf"(def|class) {name}\b|\n{name} =", (page.parent / file).read_text()), (
            name
        )
    [quoted] = blocks(page, "python")
    assert textwrap.indent(quoted, " " * 8) in inspect.getsource(lifecycle)


def test_the_readmes_operator_is_the_recipe_that_examples_tests_runs():
    assert blocks("README.md", "python") == [(ROOT / "examples/plain-kopf/ledgers.py").read_text()]


def test_every_make_target_in_the_docs_is_in_make_help():
    listed = subprocess.check_output(["make", "help"], cwd=ROOT, text=True)
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?m)(?:`|^|\$ )make ([a-z][-a-z0-9]+)", text))
    assert {"demo", "test"} <= named
    generated = (ROOT / "tools/finalizer_tools/scaffold/templates/Makefile.in").read_text()
    named -= set(re.findall(r"(?m)^(check|upgrade):", generated))  # A new project has these.
    assert named - set(re.findall(r"make (\S+)", listed)) == set()


def test_the_by_hand_example_holds_and_releases(sandbox, cluster, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))
    meta = {"name": "thing", "namespace": namespace}
    body = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    things = asyncio.Queue()
    scope = vars(finalizers) | meta
    scope |= {
        "resource": finalizers.Resource("v1", "ConfigMap"),
        "create_the_thing": lambda: things.put("thing"),
        "remove_the_thing": things.get,
    }
    [example] = [each for each in blocks("docs/api.md", "python") if "create_the_thing" in each]
    exec("async def one_pass():\n" + textwrap.indent(example, "    "), scope)

    asyncio.run(scope["one_pass"]())
    cluster.delete(body)
    assert cluster.read(body) and things.qsize() == 1
    asyncio.run(scope["one_pass"]())
    assert cluster.read(body) is None and things.empty()
