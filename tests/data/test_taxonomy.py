from collections import Counter

import pytest

from fastasc.data.taxonomy import PARENT, Taxonomy, open_taxonomy
from fastasc.errors import InputError

LINEAGES = (("bus", "road", "moving"), ("tram", "rail", "moving"), ("park", "green", "still"))
ROWS = "".join(",".join(lineage) + "\n" for lineage in LINEAGES)


@pytest.fixture
def opened(tmp_path):
    def open_text(text):
        (tmp_path / "t.csv").write_text(text)
        return open_taxonomy(tmp_path / "t.csv")

    return open_text


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "My scenes\n\n" + ROWS,
        "Scenes, 2nd draft\nLabel,Parent,Top\n" + ROWS + ROWS,
        "top;parent;label\n" + "\n".join(";".join(reversed(row)) for row in LINEAGES),
    ],
)
def test_a_taxonomy_means_the_same_however_it_is_saved(opened, text):
    assert opened(text).lineages == LINEAGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "bus,rail,moving\n", "line 4: 'bus' is under 'rail', but under 'road' in line 1"),
        (ROWS + "car,road,still\n", "'road' is under 'still'"),
        (ROWS + "car,road\n", "line 4: each row needs"),
        (ROWS + "car,,moving\n", "no empty cell"),
        (ROWS + "car,Road,moving\n", "'Road' and 'road'"),
        ("bus\ntram\n", "not a taxonomy"),
    ],
)
def test_a_faulty_taxonomy_is_refused(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


@pytest.mark.parametrize(
    ("name", "children"), [("dcase2016", [4, 5, 6]), ("tau", [3, 3, 4]), ("esc50", [10] * 5)]
)
def test_built_in_taxonomies_have_their_published_shape(name, children):
    parents = Counter(parent for _, parent in open_taxonomy(name).lineages)
    assert sorted(parents.values()) == children


def test_targets_index_the_classes_of_a_level():
    taxonomy = Taxonomy(LINEAGES)
    assert taxonomy.targets(["park", "bus", "tram"], PARENT).tolist() == [2, 0, 1]
    assert taxonomy.targets(["park", "bus", "tram"], 2).tolist() == [1, 0, 0]


def test_a_level_that_tells_no_labels_apart_is_dropped():
    restricted = Taxonomy(LINEAGES).restricted_to(["bus", "tram"])
    assert restricted.lineages == (("bus", "road"), ("tram", "rail"))


def test_a_missing_label_is_named_with_the_nearest():
    with pytest.raises(InputError, match=r"lacks 'trams'.*mean 'tram'"):
        Taxonomy(LINEAGES).restricted_to(["bus", "trams"])


def test_a_column_of_notes_is_not_an_ancestor(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "label,parent,Notes\nbus,vehicle,checked\npark,outdoor,\n"
    )
    assert open_taxonomy(path).lineages == (("bus", "vehicle"), ("park", "outdoor"))
