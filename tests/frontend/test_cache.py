"""Frames are kept between runs, are never stale, and are never the reason why a run fails."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from fastasc import InputError, LogMel
from fastasc.backend.cpu.backend import CpuBackend, instruction_sets
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.frontend import cache, extractor, source
from fastasc.frontend.blocks import by_clip
from fastasc.frontend.cache import Cache, Entry, describe_cache
from fastasc.frontend.extractor import Extractor
from tests.emulator.runtime import Emulator
from tests.sounds import tone, write

CPU = CpuBackend(1)
SOUND = tone(440, seconds=2)
LEAST_EFFORT = cache._LEAST_EFFORT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A cache of its own, whose entries have several blocks."""
    monkeypatch.setenv("FASTASC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(source, "PIECE_VALUES", 2**14)
    monkeypatch.setattr(cache, "_LEAST_EFFORT", 0)
    return tmp_path / "cache" / "log-mel"


@pytest.fixture
def clip(tmp_path):
    return write(tmp_path / "a.flac", SOUND)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files whose audio is read."""
    names, open_audio = [], extractor.open_audio
    monkeypatch.setattr(
        extractor,
        "open_audio",
        lambda path, *rest: names.append(path.name) or open_audio(path, *rest),
    )
    return names


def run(*paths, backend=CPU, channel=None, **settings):
    files = by_clip(
        backend, Extractor(backend, LogMel(**settings), channel, threads=1).batches(paths)
    )
    return [[backend.to_host(block).tobytes() for block in blocks] for blocks in files]


def fresh(*paths, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTASC_CACHE_MB", "0")
        return run(*paths, **options)


def entries(folder):
    return [path for path in folder.iterdir() if path.suffix != ".tally"]


def test_a_second_run_reads_no_audio_and_gives_the_same_blocks(backend, tmp_path, decoded):
    clip = write(tmp_path / "a.flac", SOUND[:17000])
    (first,) = run(clip, backend=backend, n_fft=64, win_length=64, hop_length=2000)
    assert len(first) == 2
    assert run(clip, clip, backend=backend, n_fft=64, win_length=64, hop_length=2000) == [first] * 2
    assert decoded == ["a.flac"]


def test_both_precisions_of_a_gpu_share_an_entry():
    bf16, fp32 = CudaBackend(Emulator()), CudaBackend(Emulator(), fp32=True)
    assert bf16.processor == fp32.processor != CPU.processor


def test_threads_and_what_follows_the_frames_share_an_entry(clip, decoded):
    assert run(clip) == run(clip, backend=CpuBackend(2), context=3, texture=20)
    assert len(decoded) == 1


@pytest.mark.parametrize(
    "change",
    [{"channel": 2}, {"bands": 41}, {"fmin": 50.0}, {"hop_length": 160}, {"sample_rate": 8000}]
    + [{"backend": CpuBackend(1, instruction_set=name)} for name in instruction_sets()[1:]],
)
def test_other_settings_get_their_own_frames(tmp_path, change):
    clip = write(tmp_path / "a.flac", np.stack([SOUND, tone(900, seconds=2)], axis=1))
    run(clip)
    assert run(clip, **change) == fresh(clip, **change)


def test_changed_code_does_not_trust_earlier_frames(tmp_path, clip, decoded, monkeypatch):
    (source := tmp_path / "some_filters.py").write_text("old")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "_CODE", (*cache._CODE, source.stem))
    run(clip)
    source.write_text("newer")
    run(clip)
    assert len(decoded) == 2


@pytest.mark.parametrize("in_place", [True, False])
def test_an_edit_that_keeps_the_mtime_is_seen(tmp_path, clip, in_place):
    before, status = run(clip), clip.stat()
    edited = SOUND.copy()
    edited[5000] = 0.9
    target = write(clip if in_place else tmp_path / "b.flac", edited).replace(clip)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run(clip) == fresh(clip) != before


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="It needs Linux.")
@pytest.mark.parametrize("place", [None, "/dev/shm"])
def test_edits_through_a_memory_map_that_stays_open_are_seen(place):
    with TemporaryDirectory(dir=place) as scratch:
        clip = write(Path(scratch, "a.wav"), SOUND)
        samples = np.memmap(clip, np.int16, "r+", offset=44)
        for _ in range(3):
            samples[5000] += 1000
            entry = Entry(Cache("a backbone", slow=True), clip)
            assert entry.read() is None
            entry.add(np.ones((2, 3), np.float32), last=True)
            assert [block.tolist() for block in entry.read()] == [[[1, 1, 1]] * 2]


def test_a_file_that_changes_while_it_is_read_is_not_kept(clip, folder):
    for blocks in by_clip(CPU, Extractor(CPU, LogMel()).batches([clip])):
        write(clip, SOUND / 2)
        assert len([*blocks]) > 1
    assert not entries(folder)


def test_only_compressed_audio_is_kept(tmp_path, clip, decoded):
    wav = write(tmp_path / "a.wav", SOUND)
    assert run(clip, wav) == run(clip, wav)
    assert sorted(decoded) == ["a.flac", "a.wav", "a.wav"]


def test_a_file_that_is_quick_to_decode_is_not_kept(tmp_path, clip, decoded, monkeypatch):
    monkeypatch.setattr(cache, "_LEAST_EFFORT", LEAST_EFFORT)
    long = write(tmp_path / "long.flac", np.random.default_rng(0).uniform(-1, 1, 100_000))
    assert run(clip, long) == run(clip, long)
    assert sorted(decoded) == ["a.flac", "a.flac", "long.flac"]


def test_a_moved_file_is_found_by_its_content(tmp_path, clip, decoded):
    assert run(clip) == run(clip.rename(tmp_path / "b.flac"))
    assert decoded == ["a.flac"]


def test_a_cut_off_file_gets_its_warning_each_time(clip):
    clip.write_bytes(clip.read_bytes()[:-100])
    for _ in range(2):
        with pytest.warns(UserWarning, match="cut off"):
            run(clip)


def test_a_bad_file_is_reported_each_time(tmp_path, folder):
    clip = write(tmp_path / "a.flac", np.stack([SOUND, -SOUND], axis=1))
    for _ in range(2):
        with pytest.raises(InputError, match="cancel"):
            run(clip)
    assert not entries(folder)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[: len(data) // 2],
        lambda data: data + bytes(4),
        lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
        lambda data: data[:4096] + bytes(4096) + data[8192:],
    ],
)
def test_a_damaged_entry_is_made_again(clip, folder, damage):
    first = run(clip)
    (entry,) = entries(folder)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert run(clip) == first
    assert entry.read_bytes() == whole


@pytest.mark.parametrize("room", [0, 3000, 12000, 16000])
def test_a_full_disk_leaves_no_trace(clip, folder, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        frames = run(clip)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert frames == fresh(clip)
    assert not entries(folder)


def test_a_run_that_stops_in_a_file_leaves_no_trace(clip, folder):
    next(Extractor(CPU, LogMel()).batches([clip]))
    assert not entries(folder)


def test_a_folder_that_cannot_be_made_turns_the_cache_off(clip, folder):
    folder.parent.write_text("a file")
    assert run(clip) == fresh(clip)
    assert describe_cache().startswith(f"off, as {folder}")


def test_the_cache_is_private(clip, folder, decoded):
    run(clip)
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *entries(folder)])
    folder.chmod(0o777)
    run(clip)
    assert len(decoded) == 2


def test_the_least_recently_used_go_and_nothing_else(tmp_path, folder, decoded, monkeypatch):
    monkeypatch.setenv("FASTASC_CACHE_MB", "1")
    folder.mkdir(0o700, parents=True)
    foreign = [folder / "notes.frames", folder / "1-2-3.txt"]
    for path in foreign:
        path.write_text("mine")
    a, b, c = (write(tmp_path / f"{name}.flac", tone(ord(name), seconds=2)) for name in "abc")
    for path in (a, b, a, c, a, b):
        run(path, bands=1000)  # two of these fit
        assert sum(entry.stat().st_size for entry in entries(folder)) <= 10**6
        time.sleep(0.012)
    assert decoded == ["a.flac", "b.flac", "c.flac", "b.flac"]
    assert all(path.exists() for path in foreign)
    assert describe_cache() == f"{folder} (1 of 1 MB)"


def test_a_data_set_that_does_not_fit_keeps_its_first_files(tmp_path, decoded, monkeypatch):
    monkeypatch.setenv("FASTASC_CACHE_MB", "1")
    paths = [write(tmp_path / f"{name}.flac", tone(ord(name), seconds=2)) for name in "abcd"]
    assert run(*paths, bands=1000) == run(*paths, bands=1000)
    assert decoded[4:] == ["c.flac", "d.flac"]


def test_runs_at_once_agree_while_they_evict_each_other(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTASC_CACHE_MB", "1")
    paths = [write(tmp_path / f"{n}.flac", tone(100 * n, seconds=2)) for n in range(3)]
    expected = [fresh(path, bands=1000) for path in paths]
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda path: run(path, bands=1000), paths * 8)] == expected * 8


@pytest.mark.parametrize(
    ("platform", "variables", "place"),
    [
        ("linux", {}, "/home/a/.cache/fastasc"),
        ("linux", {"XDG_CACHE_HOME": "relative"}, "/home/a/.cache/fastasc"),
        ("darwin", {}, "/home/a/Library/Caches/fastasc"),
        ("linux", {"XDG_CACHE_HOME": "/x"}, "/x/fastasc"),
        ("linux", {"XDG_CACHE_HOME": "/x", "FASTASC_CACHE_DIR": "~/y"}, "/home/a/y"),
    ],
)
def test_the_cache_is_where_the_platform_or_the_user_says(monkeypatch, platform, variables, place):
    monkeypatch.setattr("sys.platform", platform)
    monkeypatch.setattr(os, "environ", {"HOME": "/home/a"} | variables)
    assert str(cache._location().expanduser()) == f"{place}/log-mel"


def test_a_limit_of_zero_turns_the_cache_off(clip, folder, monkeypatch):
    monkeypatch.setenv("FASTASC_CACHE_MB", "0")
    run(clip)
    assert describe_cache() == "off"
    assert not folder.parent.exists()


def test_a_limit_that_is_no_number_is_named(clip, monkeypatch):
    monkeypatch.setenv("FASTASC_CACHE_MB", "2GB")
    with pytest.raises(InputError, match=r"FASTASC_CACHE_MB .* not '2GB'"):
        run(clip)
