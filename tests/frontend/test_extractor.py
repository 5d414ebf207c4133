import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc.backend import select_backend
from fastasc.backend.values import Clips
from fastasc.frontend import extractor, source
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.extractor import Extractor
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.rows import Frames
from fastasc.frontend.waveforms import as_clip
from tests.sounds import tone, write

CPU = select_backend("cpu", threads=1)


def frames_of(paths, **front_end):
    return by_clip(CPU, Extractor(CPU, LogMel(**front_end), threads=2).batches(paths))


def without_silence(frames):
    return frames[LogMel(bands=frames.shape[1]).gate.is_sound(frames)]


def whole(samples, rate, **options):
    return LogMel(**options).frames(CPU, as_clip(samples), rate).values


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rate=st.sampled_from([8000, 11025, 16000, 44100, 48000, 192000]),
    length=st.integers(1, 40).map(lambda n: n**3),
    n_fft=st.sampled_from([255, 400, 1024]),
    hop_length=st.sampled_from([64, 147, 320, 1500]),
)
def test_pieces_give_the_frames_of_the_whole(tmp_path_factory, rate, length, n_fft, hop_length):
    samples = np.random.default_rng(length).normal(0, 0.1, length).astype(np.float32)
    path = write(tmp_path_factory.getbasetemp() / "pieces.wav", samples, rate, subtype="FLOAT")
    options = {"n_fft": n_fft, "win_length": n_fft, "hop_length": hop_length}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "PIECE_VALUES", 3000)
        patch.setattr(extractor, "_CPU_VALUES", 10000)
        (frames,) = (np.concatenate([*blocks]) for blocks in frames_of([path], **options))
    np.testing.assert_array_equal(frames, whole(samples, rate, **options))


def test_files_of_any_rate_and_kind_come_back_in_order(tmp_path):
    rates = [44100, 8000, 16000, 44100] * 4
    sounds = [tone(100 * (i + 1), 0.1 + i / 50, rate) for i, rate in enumerate(rates)]
    expected = [whole(sound, rate) for sound, rate in zip(sounds, rates, strict=True)]
    paths = [write(tmp_path / f"{i}.wav", sounds[i], rates[i], subtype="FLOAT") for i in range(16)]
    paths[3], paths[7] = tmp_path / "frames.npy", tmp_path / "missing.wav"
    np.save(paths[3], expected[3])
    for path, blocks, frames in zip(paths, frames_of(paths), expected, strict=True):
        if path.exists():
            np.testing.assert_array_equal(np.concatenate([*blocks]), frames)
        else:
            with pytest.raises(fastasc.InputError, match="No such file"):
                next(blocks)


def test_memory_does_not_grow_with_a_files_length(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PIECE_VALUES", 2**14)
    for limit in ("PIECE_VALUES", "_CPU_VALUES", "_SHARE_VALUES"):
        monkeypatch.setattr(extractor, limit, 2**15)
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 16000, 1) as file:
        file.write(np.tile(tone(440, seconds=1), 600))
    tracemalloc.start()
    count = sum(len(block) for blocks in frames_of([tmp_path / "long.wav"]) for block in blocks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 30001
    assert peak < count * 40 * 4 / 2


@pytest.mark.parametrize(
    ("rate", "seconds", "files"), [(44100, 120, 20), (8000, 5, 800), (44100, 20, 100)]
)
def test_memory_is_bounded_however_many_threads(tmp_path, monkeypatch, rate, seconds, files):
    monkeypatch.setenv("FASTASC_CACHE_MB", "0")
    path = write(tmp_path / "a.wav", np.tile(tone(440, 1, rate), seconds), rate)
    reading = Extractor(select_backend("cpu", threads=64), LogMel(), threads=64)
    tracemalloc.start()
    count = sum(len(batch.values) for batch in reading.batches([path] * files))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == files * (50 * seconds + 1)
    assert peak < 130e6


def test_only_digital_silence_is_dropped():
    faint = np.random.default_rng(0).integers(-8, 9, 8000) / 32768
    assert len(without_silence(fastasc.logmel(faint, 16000))) == 26
    assert len(without_silence(fastasc.logmel(np.pad(faint, 32000), 16000))) == 26
    assert len(without_silence(np.full((5, 4), -80, np.float32))) == 5


@pytest.mark.parametrize("bands", [40, 60, 128])
@pytest.mark.parametrize("kind", ["dither", "A-law zero", "minus one"])
def test_silence_need_not_be_zeros(kind, bands):
    dither = np.random.default_rng(0).triangular(-1, 0, 1, 32000).round()
    steps = {"dither": dither, "A-law zero": np.full(32000, 8.0), "minus one": -np.ones(32000)}
    frames = fastasc.logmel(steps[kind] / 32768, 16000, n_mels=bands)
    assert not len(without_silence(frames[1:-1]))


@pytest.mark.parametrize("hop_length", [320, 441, 4999])
def test_live_sound_waits_about_a_second_whatever_the_hop(hop_length):
    grid = source.grid_of(LogMel(hop_length=hop_length), 44100)
    assert grid.size(1.0) < 1.1 * 44100


@dataclass(frozen=True)
class Extremes(source.Source):
    """Like a pretrained model, it gives a frame for each of its long windows."""

    sample_rate, hop_length, context, dims, reach, rows = 8000, 900, 1, 2, 1000, Frames(2)

    def transform(self, backend, samples, bandwidth, keep):
        clips = [np.pad(samples[clip], self.reach) for clip in range(len(samples))]
        windows = [np.lib.stride_tricks.sliding_window_view(clip, 2000)[::900] for clip in clips]
        frames = np.concatenate([np.c_[each.min(axis=1), each.max(axis=1)] for each in windows])
        return Clips.packed(frames, [*map(len, windows)])


def test_a_new_source_need_only_transform_whole_clips(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PIECE_VALUES", 20_000)
    rng, lengths = np.random.default_rng(0), (300, 5000, 150_000, 7000)
    sounds = [rng.normal(0, 0.1, length).astype(np.float32) for length in lengths]
    paths = [write(tmp_path / f"{len(s)}.wav", s, 22050, subtype="FLOAT") for s in sounds]
    files = by_clip(CPU, Extractor(CPU, Extremes()).batches(paths))
    for sound, blocks in zip(sounds, files, strict=True):
        expected = Extremes().frames(CPU, as_clip(sound), 22050).values
        np.testing.assert_array_equal(np.concatenate([*blocks]), expected)


@pytest.mark.parametrize(("seconds", "readers"), [(1, 16), (300, 6)])
def test_small_files_get_a_reader_on_every_core(tmp_path, monkeypatch, seconds, readers):
    sizes, pool = [], extractor.ThreadPoolExecutor
    monkeypatch.setattr(extractor, "ThreadPoolExecutor", lambda n, _: sizes.append(n) or pool(1))
    paths = [write(tmp_path / "a.wav", np.zeros(16000 * seconds))] * 20
    next(Extractor(CPU, LogMel(), threads=16).batches(paths))
    assert sizes == [readers]
