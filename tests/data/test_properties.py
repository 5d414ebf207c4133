"""What holds for any file: a reader gives the right values, or an InputError."""

import io
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc import InputError, open_dataset
from fastasc.data.audio import open_audio
from fastasc.data.frame_files import frame_blocks
from fastasc.data.taxonomy import open_taxonomy
from tests.sounds import tone, touch, write

seeded = settings(max_examples=100, derandomize=True, deadline=None)
encodings = st.sampled_from(
    [
        ("WAV", "PCM_16"),
        ("WAV", "FLOAT"),
        ("WAV", "IMA_ADPCM"),
        ("WAV", "MS_ADPCM"),
        ("RF64", "PCM_24"),
        ("AIFF", "PCM_16"),
        ("AU", "ULAW"),
        ("FLAC", "PCM_16"),
        ("OGG", "VORBIS"),
        ("MP3", "MPEG_LAYER_III"),
    ]
)
damages = st.tuples(
    st.dictionaries(st.integers(0, 127), st.integers(0, 255), max_size=3),
    st.none() | st.integers(0, 600),
)
cells = st.sampled_from(
    ["a.wav", "b.wav", "lost.wav", "file", "label", "parent", "fold", "notes", "1", "2", "bus"]
) | st.text('"\\/ ,;.é', max_size=3)
tables = st.builds(
    lambda rows, delimiter: "\n".join(map(delimiter.join, rows)),
    st.lists(st.lists(cells, max_size=4), max_size=5),
    st.sampled_from(",;\t"),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    touch(folder := tmp_path_factory.mktemp("properties"), "a.wav", "b.wav")
    return folder


def damaged(path, content, damage):
    changes, length = damage
    content = bytes(changes.get(place, byte) for place, byte in enumerate(content))
    path.write_bytes(content[:length])
    return path


@seeded
@given(encodings, st.integers(1, 40000), st.integers(1, 2), st.integers(50, 50000))
def test_blocks_of_any_size_are_the_mean_of_the_channels(folder, encoding, length, channels, size):
    samples = np.random.default_rng(length).uniform(0.1, 0.5, (length, channels))
    path = write(folder / "sound", samples, format=encoding[0], subtype=encoding[1])
    with open_audio(path) as audio:
        *full, last = audio.blocks(size)
    assert all(len(block) == size for block in full)
    expected = soundfile.read(path, always_2d=True)[0].mean(axis=1)
    np.testing.assert_allclose(np.concatenate([*full, last]), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*is cut off")
@settings(seeded, max_examples=300)
@given(encodings, damages)
def test_damaged_audio_is_refused_or_finite(folder, encoding, damage):
    soundfile.write(whole := io.BytesIO(), tone(440, 0.05), 16000, encoding[1], format=encoding[0])
    path = damaged(folder / "sound", whole.getvalue(), damage)
    with suppress(InputError), open_audio(path) as audio:
        assert np.isfinite(np.concatenate([*audio.blocks(4096)])).all()


@seeded
@given(damages)
def test_damaged_frames_are_refused_or_finite(folder, damage):
    np.save(whole := io.BytesIO(), np.ones((20, 3), np.float32))
    path = damaged(folder / "frames.npy", whole.getvalue(), damage)
    with suppress(InputError):
        frames = np.concatenate([*frame_blocks(path, dims=3, size=7)])
        assert frames.shape[1] == 3 and np.isfinite(frames).all()


@pytest.mark.filterwarnings("ignore:Listed more than once")
@settings(seeded, max_examples=150)
@given(tables)
def test_any_table_is_read_or_refused_without_a_traceback(folder, text):
    (folder / "table.csv").write_text(text, "utf-8")
    for read in (open_dataset, open_taxonomy):
        with suppress(InputError):
            read(folder / "table.csv")


def rows_of(*columns):
    return st.lists(st.tuples(*map(st.sampled_from, columns)), min_size=1, max_size=4)


def write_rows(path, *rows):
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


@pytest.mark.filterwarnings("ignore:Listed more than once")
@seeded
@given(rows_of(["a.wav", "./a.wav", "b.wav"], ["bus"], "12"))
def test_a_file_is_in_one_fold_or_the_manifest_is_refused(folder, rows):
    table = write_rows(folder / "table.csv", ("file", "label", "fold"), *rows)
    pairs = {(file.removeprefix("./"), int(fold)) for file, _, fold in rows}
    if len(dict(pairs)) < len(pairs):
        with pytest.raises(InputError, match="both training and test"):
            open_dataset(table)
        return
    folds = open_dataset(table).given_folds
    assert {(clip.path.name, fold.number) for fold in folds for clip in fold.test} == pairs
    for fold in folds:
        others = sorted(file for file, number in pairs if number != fold.number)
        assert sorted(clip.path.name for clip in fold.train) == others


@seeded
@given(rows_of("abc", "pq", "xy"))
def test_a_taxonomy_is_its_rows_if_they_are_a_tree_and_else_refused(folder, rows):
    table = write_rows(folder / "table.csv", *rows)
    edges = {edge for row in rows for edge in pairwise(row)}
    if len(dict(edges)) < len(edges):
        with pytest.raises(InputError, match="Keep one parent"):
            open_taxonomy(table)
    else:
        assert sorted(open_taxonomy(table).lineages) == sorted({*rows})
