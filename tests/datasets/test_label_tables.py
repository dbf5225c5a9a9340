"""Reading label tables in the formats that users save, and editing them without data loss."""

import os
import sys
import tracemalloc
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsau_app.core.errors import WsauError
from wsau_app.datasets.custom_expressions import read_custom_expressions
from wsau_app.datasets.label_editor import LabelEditor
from wsau_app.datasets.listing import list_samples
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.learning.knowledge import load_knowledge
from wsau_app.storage.csv_text import escape_formula, unescape_formula

LABELS = load_knowledge().labels
CSV_TEXT = (
    "path,expression,subject,AU12\nsub/é 1.png,happiness,s1,1\nb.png,neutral,s2,0\nc.png,anger,,\n"
)


@pytest.fixture
def directory(tmp_path):
    for name in ("happy/a.png", "happy/b.png", "s1/sad/c.png", "anger/happy/d.png", "=e.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    return tmp_path


def parse_table(directory, content, **options):
    path = directory / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list_samples(path, LABELS, **options)


def read_labels(directory, expressions=LABELS):
    return {sample.path.stem: sample.expression for sample in list_samples(directory, expressions)}


def relabel_and_save(editor, stem, expression, **changes):
    indices = [index for index, sample in enumerate(editor.samples) if sample.path.stem == stem]
    assert indices
    votes = create_votes(expression)
    editor.edit_samples(indices, lambda sample: replace(sample, votes=votes, **changes))
    editor.save()


@pytest.mark.parametrize(
    "variant",
    [
        CSV_TEXT,
        CSV_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV_TEXT.replace("\n", "\r"),
        CSV_TEXT.replace(",", ";").encode("cp1252"),
        CSV_TEXT.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CSV_TEXT.replace(",", ";").replace(";1\n", ";1,0\n"),
        "My study, spring\n\n" + CSV_TEXT.replace("\n", "\n,,,\n\n"),
        CSV_TEXT.replace(",", " , ").replace("\n", " ,\n"),
        CSV_TEXT.replace("path,expression,subject,AU12", '"File", Emotion,Subject ID,au 12'),
        CSV_TEXT.replace("happiness", "HAPPY").replace("sub/", ".\\sub\\"),
        CSV_TEXT.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n").replace(",,", ",,NA"),
        CSV_TEXT.replace("anger,,", "anger"),
    ],
)
def test_every_common_csv_dialect_gives_the_same_samples(tmp_path, variant):
    assert parse_table(tmp_path, variant) == [
        Sample(tmp_path / "sub" / "é 1.png", {"happiness": 1}, "s1", aus={12: True}),
        Sample(tmp_path / "b.png", {"neutral": 1}, "s2", aus={12: False}),
        Sample(tmp_path / "c.png", {"anger": 1}),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV_TEXT.replace(",0\n", ",3\n"), "row 3: AU12 is '3'"),
        (CSV_TEXT.replace("b.png", "b,c.png"), "row 3: more cells than the header"),
        (CSV_TEXT.replace("subject", "AU 12"), "there twice"),
        (CSV_TEXT.replace("b.png", '"b.png'), "row 3: not a readable table"),
        ("a.png,happy\n", "no header row"),
        ("path,notes\na.png,x\n", "no expression column"),
        (b"", "no header row"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_its_cause(tmp_path, content, cause):
    with pytest.raises(WsauError, match=rf"table\.csv: .*{cause}"):
        parse_table(tmp_path, content)


def test_vote_columns_are_read_as_counts(tmp_path):
    (sample,) = parse_table(tmp_path, "path,Happy,neutral,contempt\na.png,7,3,0\n")
    assert sample.votes == {"happiness": 7, "neutral": 3}


@given(st.text("='+-@\tab1", max_size=6))
def test_formula_escaping_round_trips(text):
    assert not escape_formula(text).startswith(tuple("=+-@\t"))
    assert unescape_formula(escape_formula(text)) == text


def test_the_table_takes_precedence_over_subdirectory_names(directory):
    (directory / "labels.csv").write_text("path,expression\nhappy/a.png,fear\ns1/sad/c.png,\n")
    assert read_labels(directory) == {
        "a": "fear",
        "b": "happiness",
        "c": "",
        "d": "anger/happiness",
        "=e": "",
    }


def test_saving_preserves_existing_rows_columns_and_separator(directory):
    original = "Spring study\nNotes;Path;Expression\n=A1;happy/a.png;Happy\nlater;gone.png;sad\n"
    (directory / "labels.csv").write_text(original)
    relabel_and_save(LabelEditor(directory, LABELS), "=e", "fear", subject="=cmd", aus={4: False})
    lines = (directory / "labels.csv").read_text(encoding="utf-8-sig").splitlines()
    original_cells = [line.removesuffix(";;").removesuffix(";subject;AU04") for line in lines[:4]]
    assert original_cells == original.splitlines()
    assert {line.count(";") for line in lines[1:]} == {4}
    assert ";./=e.png;fear;'=cmd;0" in lines
    reloaded = {sample.path.stem: sample for sample in LabelEditor(directory, LABELS).samples}
    assert reloaded["=e"].subject == "=cmd"
    assert reloaded["=e"].aus == {4: False}


def test_saving_preserves_an_external_edit(directory):
    editor = LabelEditor(directory, LABELS)
    table = directory / "labels.csv"
    relabel_and_save(editor, "a", "fear")
    table.write_text(table.read_text("utf-8").replace("b.png,happiness", "b.png,surprise"), "utf-8")
    relabel_and_save(editor, "c", "anger")
    assert [read_labels(directory)[stem] for stem in "abc"] == ["fear", "surprise", "anger"]


def test_saving_writes_only_the_changed_cells(directory):
    table = directory / "labels.csv"
    table.write_text("path,happy,sad\nhappy/a.png,6,4\nhappy/b.png,9,1\n")
    editor = LabelEditor(directory, LABELS)
    table.write_text("path,happy,sad,subject\nhappy/a.png,6,4,p1\nhappy/b.png,9,1,p2\n")
    relabel_and_save(editor, "b", "fear")
    unedited, edited = list_samples(table, LABELS)[:2]
    assert unedited.votes == {"happiness": 6, "sadness": 4}
    assert edited.votes == {"fear": 1}
    assert edited.subject == "p2"


def test_an_unknown_directory_name_is_not_saved_as_a_label(directory):
    (directory / "s2" / "wince").mkdir(parents=True)
    (directory / "s2" / "wince" / "f.png").touch()
    (directory / " g.png").touch()
    relabel_and_save(LabelEditor(directory, LABELS), " g", "fear")
    labels = read_labels(directory, ["wince"])
    assert labels["f"] == "wince"
    assert labels[" g"] == "fear"


def test_saving_preserves_a_symlink_and_the_mode_of_its_target(directory, tmp_path_factory):
    target = tmp_path_factory.mktemp("team") / "target.csv"
    target.write_text("path,expression\n")
    target.chmod(0o660)
    mode = target.stat().st_mode
    (directory / "labels.csv").symlink_to(target)
    relabel_and_save(LabelEditor(directory, LABELS), "a", "fear")
    assert (directory / "labels.csv").is_symlink()
    assert "fear" in target.read_text("utf-8")
    assert target.stat().st_mode == mode


def test_the_clip_is_inferred_from_frame_file_names(tmp_path):
    samples = parse_table(tmp_path, "path,expression\nint_frame01.png,sad\nint_frame02.png,sad\n")
    assert [sample.clip for sample in samples] == ["int", "int"]


@given(
    st.lists(st.tuples(st.sampled_from(["a", "c", "undo", "redo"]), st.sampled_from(["", "fear"])))
)
def test_the_file_matches_the_editor_after_any_edits(directory, steps):
    (directory / "labels.csv").unlink(missing_ok=True)
    editor = LabelEditor(directory, LABELS)
    original_labels = read_labels(directory)
    for action, expression in steps:
        match action:
            case "undo":
                editor.undo()
                editor.save()
            case "redo":
                editor.redo()
                editor.save()
            case stem:
                relabel_and_save(editor, stem, expression)
    assert read_labels(directory) == {
        sample.path.stem: sample.expression for sample in editor.samples
    }
    while editor.undo():
        editor.save()
    assert read_labels(directory) == original_labels


def test_an_image_listed_twice_has_both_labels_until_it_is_relabelled(directory):
    table = directory / "labels.csv"
    table.write_text("path,expression\nhappy/a.png,happiness\nhappy/a.png,anger\n")
    editor = LabelEditor(directory, LABELS)
    (merged,) = (sample for sample in editor.samples if sample.path.stem == "a")
    assert merged.expression == "happiness/anger"
    relabel_and_save(editor, "a", "fear")
    assert [sample.expression for sample in list_samples(table, LABELS)[:2]] == ["fear", "fear"]
    editor.undo()
    editor.save()
    restored = list_samples(table, LABELS)[:2]
    assert [sample.expression for sample in restored] == ["happiness", "anger"]


@pytest.mark.parametrize(
    ("header", "rows", "expected_labels", "unused_heading"),
    [
        ("neutral,hapiness,surprise", ["0,9,1"], ["hapiness"], "hapiness"),
        ("neutral,happy,happiness", ["4,3,3"], ["happiness"], ""),
        ("happy,unknown,NF", ["1,0,9", "10,0,0"], ["nf", "happiness"], "NF"),
        ("happy,confused", ["1,9", "7,3"], ["confused", "happiness"], "confused"),
        ("happy,anger,bored", ["1,0,9", "5,2,1"], ["bored", "happiness"], "bored"),
        ("happy_votes,Votes neutral", ["1,9"], ["neutral"], ""),
        ("hapiness,suprise,AU12", ["9,1,1"], ["hapiness"], "suprise"),
        ("happy,frame", ["10,0", "9,0", "10,120"], ["happiness"] * 3, ""),
        ("happy,sad,age,total", ["1,9,31,10", "7,2,45,9"], ["sadness", "happiness"], ""),
        ("happy,sad", ["TRUE,NA", "-,1e0", '"0,0",yes'], ["happiness", "sadness", "sadness"], ""),
        ("expression,happy,sad", ["fear,1,9"], ["fear"], "sad"),
    ],
)
def test_no_vote_column_is_silently_ignored(
    tmp_path, header, rows, expected_labels, unused_heading
):
    lines = [f"path,{header}", *(f"{index}.png,{row}" for index, row in enumerate(rows))]
    messages = []
    samples = parse_table(tmp_path, "\n".join(lines), on_unused_column=messages.append)
    assert [sample.expression for sample in samples] == expected_labels
    if unused_heading:
        assert any(f"'{unused_heading}'" in message for message in messages)
    else:
        assert messages == []


def test_au_labels_are_read_under_the_headings_of_other_tools(tmp_path):
    content = "path,AU12_r,AU12_c,AU06,AU06_present,AU04_r\na.png,2.5,1.0,0.31,0,1.2\n"
    messages = []
    (sample,) = parse_table(tmp_path, content, on_unused_column=messages.append)
    assert sample.aus == {12: True, 6: False}
    (message,) = messages
    assert "the column 'AU04_r'" in message


@given(st.text(st.characters(categories=["L", "S"], min_codepoint=128), min_size=1, max_size=8))
def test_utf_8_is_never_decoded_as_a_code_page(tmp_path, subject):
    (sample,) = parse_table(tmp_path, f"path,expression,subject\na.png,sad,{subject}\n")
    assert sample.subject == subject


def test_subject_ids_are_read_as_text(tmp_path):
    content = "path,expression,subject\na.png,sad,NA\nb.png,sad,007\nc.png,sad,-\n"
    samples = parse_table(tmp_path, content)
    assert [sample.subject for sample in samples] == ["NA", "007", ""]


def test_a_workbook_gives_the_same_samples_as_the_csv(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    for row in (["Spring study"], [], *(line.split(",") for line in CSV_TEXT.splitlines())):
        sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    workbook.save(tmp_path / "Labels.xlsx")
    expected = parse_table(tmp_path, CSV_TEXT)
    assert list_samples(tmp_path / "Labels.xlsx", LABELS) == expected
    assert list_samples(tmp_path, LABELS) == expected


def test_a_corrupt_workbook_is_rejected(tmp_path):
    (tmp_path / "bad.xlsx").write_text("junk")
    with pytest.raises(WsauError, match=r"bad\.xlsx: not a readable workbook"):
        list_samples(tmp_path / "bad.xlsx", LABELS)


def test_an_invalid_count_in_a_misspelled_vote_column_is_rejected(tmp_path):
    with pytest.raises(WsauError, match=r"row 3: 'n\.a\.' is not a number of votes"):
        parse_table(tmp_path, "path,hapiness,surprise\na.png,9,1\nb.png,n.a.,3\n")


def test_undo_restores_votes_that_were_read_from_another_table(directory):
    (directory / "labels.csv").write_text("path,happy,sad\nhappy/a.png,2,8\nhappy/b.png,7,3\n")
    external_table = directory / "s1" / "external.csv"
    editor = LabelEditor(directory, LABELS, external_table)
    original_samples = list(editor.samples)
    relabel_and_save(editor, "a", "fear")
    assert editor.samples != original_samples
    assert LabelEditor(directory, LABELS, external_table).samples == editor.samples
    editor.undo()
    editor.save()
    assert LabelEditor(directory, LABELS, external_table).samples == original_samples


def test_saving_preserves_quoted_cells_and_leading_spaces(directory):
    rows = ["path,expression,note", 'happy/a.png,,"he said, ""hi"""', "happy/b.png,,  indented"]
    (directory / "labels.csv").write_text("\n".join(rows))
    relabel_and_save(LabelEditor(directory, LABELS), "c", "fear")
    assert (directory / "labels.csv").read_text("utf-8-sig").splitlines()[:3] == rows


@pytest.mark.parametrize(
    ("encoding", "note"),
    [
        ("cp1250", "\u017elu\u0165ou\u010dk\xfd k\u016f\u0148"),
        ("cp1251", "\u041f\u0440\u0438\u0432\u0435\u0442 \u0445"),
        ("cp1252", "  d\xe9j\xe0 vu "),
        ("cp1253", "\u03c7\u03b1\u03bc\u03cc\u03b3\u03b5\u03bb\u03bf"),
        ("shift_jis", "\u7b11\u9854\u3001\u8868\u60c5"),
        ("gbk", "\u5fae\u7b11"),
        ("mac_roman", "\xe7a va tr\xe8s"),
        ("utf-16", "\u5fae\u7b11"),
        ("utf-8-sig", "\u5fae\u7b11"),
    ],
)
def test_saving_preserves_other_cells_in_any_encoding(directory, encoding, note):
    table = directory / "labels.csv"
    table.write_text(f"path;expression;note\nhappy/a.png;;{note}\n", encoding)
    relabel_and_save(LabelEditor(directory, LABELS), "a", "fear")
    assert table.read_text(encoding).splitlines()[1] == f"happy/a.png;fear;{note}"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some of these names")
@pytest.mark.parametrize("name", [b"a\\b", b"'=a", b"'a", b"#a", b"caf\xe9", b"\\udce9 \\"])
def test_a_label_round_trips_for_any_file_name(tmp_path, name):
    stem = os.fsdecode(name)
    (tmp_path / f"{stem}.png").touch()
    relabel_and_save(LabelEditor(tmp_path, LABELS), stem, "fear")
    assert read_labels(tmp_path) == {stem: "fear"}


def test_a_table_with_too_many_rows_is_rejected_before_parsing(tmp_path):
    (tmp_path / "table.csv").write_text("path,expression\n" + "a.png,sad\n" * 2_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(WsauError, match="past the limit of 300,000 rows"):
            list_samples(tmp_path / "table.csv", LABELS)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"kind": "wsau expressions", "version": 2}', "saved by a newer wsau"),
        ('{"kind": "wsau expressions", "version": 1', "not a readable list"),
        ('{"kind": "wsau expressions", "version": 1, "expressions": {"a": {"x": 1}}}', "not an AU"),
    ],
)
def test_an_invalid_expressions_file_is_reported_with_its_cause(tmp_path, content, cause):
    (tmp_path / "expressions.json").write_text(content)
    with pytest.raises(WsauError, match=rf"expressions\.json: .*{cause}"):
        read_custom_expressions(tmp_path)
