"""Knowledge files: the built-in ones, custom ones, and their validation."""

import pytest

from wsau_app.core.errors import WsauError
from wsau_app.learning.knowledge import load_knowledge, normalize_expression_name


def test_anger_has_the_33_pairs_of_the_paper():
    knowledge = load_knowledge("basic")
    assert knowledge.labels[0] == "anger"
    assert knowledge.compute_ranking_mask([1, 2, 4, 5, 6, 7, 10, 17, 23, 24])[0].sum() == 33


def test_pain_has_three_tiers():
    knowledge = load_knowledge("pain")
    assert knowledge.aus == (4, 6, 7, 9, 10, 12, 20, 25, 26, 43)
    assert knowledge.compute_ranking_mask(knowledge.aus).sum() == 3 * 4 + 3 * 3 + 4 * 3


@pytest.mark.parametrize("label", ["Happy", " HAPPINESS ", "smiling", "joy"])
def test_aliases_normalize_to_the_canonical_name(label):
    assert normalize_expression_name(label) == "happiness"


def test_a_custom_file_accepts_probabilities_intervals_and_tiers(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text(
        '[Awe]\nau1 = 0.9\n"AU 26" = [0.4, 0.6]\n5 = 0.5\n\n[wry_smile]\ntiers = [[12], ["AU14"]]',
        encoding="utf-8-sig",
    )
    knowledge = load_knowledge(path)
    assert knowledge.name == "custom"
    assert knowledge.labels == ("awe", "wry smile", "neutral")
    awe_mask = knowledge.compute_ranking_mask([1, 5, 26])[0]
    assert awe_mask.tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0]]
    assert knowledge.compute_ranking_mask([12, 14])[1].tolist() == [[0, 1], [0, 0]]


def test_every_invalid_entry_is_reported(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text(
        "[awe]\nAU1 = 70\nAU2 = [0.9, 0.1]\nbrow = 0.5\nAU4 = true\nAU5 = 0.5\nAU05 = 0.6\n"
        "[neutral]\nAU1 = 0\n[wince]\ntiers = [[4], [4]]\n"
    )
    with pytest.raises(WsauError) as raised:
        load_knowledge(path)
    entries = [line.split(": ")[1] for line in str(raised.value).splitlines()]
    awe_entries = [f"[awe] {key}" for key in ("AU1", "AU2", "brow", "AU4", "AU05")]
    assert entries == [*awe_entries, "[neutral]", "[wince] tiers"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "defines no expression"),
        (b"[a", "not valid TOML"),
        (b"\xff\xfe\x00", "not UTF-8 text"),
        (b"x = 1", "x: expected an expression"),
    ],
)
def test_an_invalid_file_is_reported_with_its_name_and_cause(tmp_path, content, cause):
    path = tmp_path / "custom.toml"
    path.write_bytes(content)
    with pytest.raises(WsauError, match=rf"custom\.toml: {cause}"):
        load_knowledge(path)
