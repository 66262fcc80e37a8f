"""The crash test passes a correct controller, and names the point at which a broken one fails."""

from dataclasses import replace

import pytest

from finalizer_tools.testing import crash_test
from finalizers import Found, Owner, ensure, remove
from support import notes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the crash test could not put")]


@pytest.fixture
def judge(sandbox, cluster, tmp_path):
    (tmp_path / "foreign").touch()

    def run(controller, sample=None, exists=tmp_path.iterdir, **options):
        env = {"NOTES": str(tmp_path)}
        return crash_test(sandbox, controller, sample or {"spec": {}}, exists, env=env, **options)

    yield run
    assert cluster.list("Note") == []


def verdict(judge, steps, finalize, **options):
    with pytest.raises(AssertionError) as failure:
        judge(notes.controller(steps, finalize), **options)
    return str(failure.value)


def test_a_correct_controller_is_crashed_around_every_step_and_write(judge, tmp_path):
    provisioning = [
        "the write PATCH notes /metadata/finalizers",
        "the step write-note",
        "the step announce",
        "the write POST configmaps in the step announce",
        "the write PATCH notes /status",
    ]
    cleanup = ["the step remove-note", "the write PATCH notes /metadata/finalizers"]
    expected = [
        f"a crash {side} {what}, during {mode}, then {sequel}"
        for mode, points, sequel in [
            ("provisioning", provisioning, "a deletion, then a restart"),
            ("provisioning", provisioning, "a restart, then a deletion"),
            ("cleanup", cleanup, "a restart"),
        ]
        for what in points
        for side in ("before", "after")
    ]

    with pytest.warns(UserWarning, match="could not put an unmarked resource in the way"):
        assert sorted(judge(notes.correct)) == sorted(expected)
    assert [file.name for file in tmp_path.iterdir()] == ["foreign"]


def test_a_step_that_fails_the_second_time_is_caught(judge):
    assert verdict(judge, [notes.write_note_once], [notes.remove_note]).startswith(
        "a crash after the step write-note-once, during provisioning, then a restart, then a"
        " deletion: stuck in provisioning: StepFailed: FileExistsError"
    )


def test_a_step_that_makes_a_second_resource_is_caught(judge):
    assert verdict(judge, [notes.write_another_note], [notes.remove_files]).startswith(
        "a crash after the step write-another-note, during provisioning, then a restart, then a"
        " deletion: Ready with 2 things in place of 1"
    )


def test_a_step_that_does_not_resume_after_its_own_write_is_caught(judge):
    assert verdict(judge, [notes.announce_then_write], [notes.remove_note]).startswith(
        "a crash after the write POST configmaps in the step announce-then-write, during"
        " provisioning, then a restart, then a deletion: Ready with 0 things in place of 1"
    )


def test_a_teardown_step_that_fails_the_second_time_is_caught(judge):
    assert verdict(judge, [notes.write_note], [notes.remove_note_once]).startswith(
        "a crash after the step remove-note-once, during cleanup, then a restart:"
        " stuck in cleanup: StepFailed: FileNotFoundError"
    )


def test_a_missing_teardown_step_is_caught(judge, tmp_path):
    found = verdict(judge, [notes.write_note, notes.write_copy], [notes.remove_note])

    (copy,) = tmp_path.glob("*.copy")
    assert found == f"with no crash at all: leaked: {copy}"


@pytest.mark.parametrize("sample", [{"spec": {}}, lambda name: {"spec": {}}], ids=["one", "many"])
def test_cleanup_that_relies_on_status_is_caught(judge, sample):
    steps = [notes.write_copy, notes.write_note]
    finalize = [notes.wait_once, notes.remove_note_in_status]

    assert verdict(judge, steps, finalize, sample=sample).startswith(
        "a crash after the step write-note, during provisioning, then a deletion, then a restart:"
        " leaked: "
    )


def test_cleanup_that_destroys_something_foreign_is_caught(judge, tmp_path):
    found = verdict(judge, [notes.write_note], [notes.remove_everything])

    assert found.endswith(f"destroyed what was there before: {tmp_path / 'foreign'}")


def test_cleanup_that_does_not_check_the_mark_is_caught(judge, cluster, tmp_path):
    note = notes.NamedNote()
    found = verdict(judge, [ensure(note)], [notes.remove_named_note_unchecked])
    assert "the cleanup does not check the mark, and destroyed" in found

    assert judge(notes.controller([ensure(note)], [remove(note)]))
    assert [file.name for file in tmp_path.iterdir()] == ["foreign"]
    assert [
        each for each in cluster.leftovers() if each["owner"]["kind"] == "Note.crash.test"
    ] == []


@pytest.fixture
def unmarked(tmp_path):
    return {"sample": lambda name: {"spec": {}}, "foreign": lambda name: (tmp_path / name).touch()}


def test_a_mark_that_is_kept_apart_from_its_resource_is_caught(judge, unmarked):
    claim, note = notes.Claim(), notes.ClaimedNote()
    found = verdict(judge, [ensure(claim), ensure(note)], [remove(note), remove(claim)], **unmarked)
    assert found.startswith("with an unmarked resource in the way: the object is Ready on what it")


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        (True, "then an unmarked resource in the way, then a restart: the object is Ready on"),
        (None, "CreateUnconfirmed"),
    ],
)
def test_a_named_resource_that_cannot_tell_whose_it_is_is_caught(judge, unmarked, answer, flaw):
    note = notes.ReceiptedNote()
    note.has_token = lambda state, token: answer
    assert flaw in verdict(judge, [ensure(note)], [remove(note)], **unmarked)


def test_remove_does_not_take_a_backends_word_that_a_resource_has_gone(judge):
    note = notes.StubbornNote()

    assert "stuck in cleanup: StillPresent" in verdict(judge, [ensure(note)], [remove(note)])


def test_a_sweep_that_would_fail_on_the_first_orphan_is_caught(judge, tmp_path):
    async def sweep(given):
        for file in tmp_path.glob("crash-*"):
            yield Found(Owner.parse(file.read_text()), {}, [])

    note = notes.NamedNote()
    with pytest.raises(AssertionError, match="your kind's spec model, not dict"):
        judge(replace(notes.controller([ensure(note)], [remove(note)]), sweep=sweep))


def test_cleanup_that_waits_for_ever_is_caught(judge):
    found = verdict(judge, [notes.write_note], [notes.wait_for_ever], timeout=0.2)

    assert found == "with no crash at all: stuck in cleanup: Dawdling: not yet"


def test_a_listing_that_sees_nothing_does_not_pass(judge):
    with pytest.raises(AssertionError, match="lists nothing new for a Ready object"):
        judge(notes.correct, exists=list)


def test_a_running_operator_is_kept_out_of_it_and_runs_again_afterwards(
    judge, sandbox, cluster, namespace, tmp_path, request
):
    name = sandbox.add_operator("support.notes:correct", env={"NOTES": str(tmp_path)})
    request.addfinalizer(lambda: sandbox.remove(name))

    # The running operator's cleanup is right, so its help would hide this leak.
    assert "leaked" in verdict(judge, [notes.write_note], [notes.remove_note_in_status])

    assert "name=crash-" not in sandbox.logs(name)
    meta = {"name": "after", "namespace": namespace}
    note = cluster.apply(
        {"apiVersion": "crash.test/v1", "kind": "Note", "metadata": meta, "spec": {}}
    )
    cluster.wait_ready(note)
    cluster.delete(note)
    cluster.wait_gone(note)
