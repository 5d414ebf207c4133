import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from fastasc.data.audio import open_audio
from fastasc.data.files import InMemory
from fastasc.errors import InputError
from tests.sounds import tone, write

SOUND = tone(440, seconds=3)
COLLECTS_AN_ERROR = """
import gc, pathlib, sys
from fastasc.data.audio import open_audio
try:
    with open_audio(pathlib.Path(sys.argv[1])) as audio:
        list(audio.blocks(2**20))
except Exception as error:
    error.cycle = error
    print(error)
gc.collect()
"""


def read(path, size=4096, channel=None):
    with open_audio(path, channel) as audio:
        return np.concatenate(list(audio.blocks(size)))


def patched(path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("container", "subtype", "step"),
    [
        ("WAV", "PCM_U8", 2**-7),
        ("WAV", "PCM_16", 2**-15),
        ("WAVEX", "PCM_24", 2**-23),
        ("RF64", "PCM_32", 2**-23),
        ("WAV", "FLOAT", 0),
        ("AIFF", "PCM_16", 2**-15),
        ("FLAC", "PCM_16", 2**-15),
    ],
)
def test_every_encoding_has_the_same_scale(tmp_path, container, subtype, step):
    path = write(tmp_path / "sound", SOUND, format=container, subtype=subtype)
    assert np.abs(read(path) - SOUND).max() <= step


@pytest.mark.parametrize("channels", [2, 3, 8])
def test_channels_are_averaged_or_one_is_picked(tmp_path, channels):
    samples = np.stack([tone(300 * (c + 1), seed=c) for c in range(channels)], axis=1)
    path = write(tmp_path / "a.wav", samples, subtype="FLOAT")
    np.testing.assert_allclose(read(path), samples.mean(axis=1), atol=1e-7)
    np.testing.assert_array_equal(read(path, channel=2), samples[:, 1])
    with pytest.raises(InputError, match=f"no channel 9: the file has {channels}"):
        read(path, channel=9)


def test_channels_that_cancel_are_not_taken_for_silence(tmp_path):
    path = write(tmp_path / "a.wav", np.stack([SOUND, -SOUND], axis=1))
    with pytest.raises(InputError, match=r"cancel.*--channel 1"):
        read(path)
    np.testing.assert_allclose(read(path, channel=1), SOUND, atol=2**-15)


def test_blocks_of_a_variable_rate_mp3_equal_the_whole(tmp_path):
    swelling = SOUND * np.linspace(0, 1, len(SOUND), dtype=np.float32) ** 4
    path = write(tmp_path / "a.mp3", swelling, bitrate_mode="VARIABLE", compression_level=0.5)
    np.testing.assert_allclose(read(path), soundfile.read(path)[0], atol=1e-6)


def test_the_error_of_a_damaged_flac_does_not_crash_the_garbage_collector(tmp_path):
    path = patched(write(tmp_path / "a.flac", np.tile(SOUND, 3)), 9000, bytes(500))
    command = [sys.executable, "-c", COLLECTS_AN_ERROR, path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.startswith("It is damaged")


def test_a_flac_of_unknown_length_is_read_to_its_end(tmp_path):
    path = patched(write(tmp_path / "a.flac", SOUND), 22, bytes(4))
    assert soundfile.info(path).frames == 2**63 - 1
    assert len(read(path)) == len(SOUND)


@pytest.mark.parametrize("size", [0, 1000])
@pytest.mark.parametrize(
    ("container", "chunk", "offset", "layout"),
    [("WAV", b"data", 4, "<I"), ("AIFF", b"SSND", 4, ">I"), ("RF64", b"ds64", 16, "<Q")],
)
@pytest.mark.parametrize("lead", [0, 20000])
def test_a_stale_header_is_named(tmp_path, container, chunk, offset, layout, size, lead):
    path = write(tmp_path / "sound", np.pad(SOUND, (lead, 0)), format=container)
    patched(path, path.read_bytes().index(chunk) + offset, struct.pack(layout, size))
    with pytest.raises(InputError, match="header counts less audio"):
        read(path)


def test_a_streamed_wav_of_unknown_size_is_read_whole(tmp_path):
    assert len(read(patched(write(tmp_path / "a.wav", SOUND), 40, b"\xff" * 4))) == len(SOUND)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_sample_that_is_no_sound_is_reported_with_its_time(tmp_path, value):
    samples = SOUND.copy()
    samples[40000] = value
    with pytest.raises(InputError, match=r"at 2\.500 s"):
        read(write(tmp_path / "a.wav", samples, subtype="FLOAT"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"", "is empty"),
        ("a.wav", b"not audio at all " * 9, "not audio"),
        ("my memo.m4a", b"\0\0\0\x20ftypM4A " + bytes(99), "ffmpeg -i '.*my memo.m4a'"),
        ("a.raw", bytes(99), "Raw samples"),
    ],
)
def test_a_bad_file_is_given_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_an_encoding_that_libsndfile_lacks_gets_the_command_that_converts_it(tmp_path):
    path = write(tmp_path / "a.wav", SOUND, subtype="DOUBLE")
    with pytest.raises(InputError, match=r"cannot be read.*ffmpeg"):
        read(patched(path, 20, struct.pack("<H", 1)))  # 64-bit integers


def test_a_header_alone_is_no_audio(tmp_path):
    path = write(tmp_path / "a.wav", SOUND)
    path.write_bytes(path.read_bytes()[:44])
    with pytest.raises(InputError, match="no audio"):
        read(path)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_an_array_gives_the_blocks_of_a_file(dtype):
    with open_audio(InMemory(0, np.arange(7).astype(dtype), 8000)) as audio:
        blocks = [*audio.blocks(3, overlap=2)]
    assert [block.tolist() for block in blocks] == [[0, 1, 2], [1, 2, 3, 4, 5], [4, 5, 6]]
    assert {block.dtype for block in blocks} == {np.dtype(np.float32)}


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
def test_a_file_that_is_deleted_once_it_is_open_is_read_to_its_end(tmp_path, name):
    with open_audio(path := write(tmp_path / name, SOUND)) as audio:
        path.unlink()
        assert sum(map(len, audio.blocks(4096))) == len(SOUND)
