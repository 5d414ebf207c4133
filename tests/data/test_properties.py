"""What holds for any file: a reader gives the right values, or an InputError."""

import io
from contextlib import suppress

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
@settings(seeded, max_examples=300)
@given(tables)
def test_any_table_is_refused_or_a_data_set_that_does_not_leak(folder, text):
    (folder / "table.csv").write_text(text, "utf-8")
    with suppress(InputError):
        dataset = open_dataset(folder / "table.csv")
        assert dataset.clips and all(clip.label and clip.path.is_file() for clip in dataset.clips)
        for fold in dataset.given_folds:
            assert not {clip.place for clip in fold.train} & {clip.place for clip in fold.test}


@settings(seeded, max_examples=300)
@given(tables)
def test_any_table_is_refused_or_a_tree(folder, text):
    (folder / "table.csv").write_text(text, "utf-8")
    with suppress(InputError):
        taxonomy = open_taxonomy(folder / "table.csv")
        assert taxonomy.levels > 1 and all(map(all, taxonomy.lineages))
        for level in range(taxonomy.levels):
            assert len({row[level:] for row in taxonomy.lineages}) == len(taxonomy.classes(level))
