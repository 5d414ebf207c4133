import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from fastasc.data.audio import open_audio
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


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\1\0" + bytes(128)])
def test_an_mp3_without_its_length_is_read_whole_or_refused(tmp_path, rate, tag):
    def without_length(mode):
        path = write(tmp_path / "a.mp3", samples, rate, bitrate_mode=mode, compression_level=0.3)
        content = path.read_bytes()
        path.write_bytes(tag + content[content.index(content[:2], 100) :])
        return path

    loud = np.random.default_rng(0).normal(0, 0.2, rate)
    samples = np.concatenate([loud, np.sin(np.arange(4 * rate) / 20) / 10])
    assert len(read(without_length("CONSTANT"))) >= len(samples)
    with pytest.raises(InputError, match=r"gives no length.*ffmpeg"):
        read(without_length("VARIABLE"))


def test_a_cut_mp3_gains_no_invented_audio(tmp_path):
    path = write(tmp_path / "a.mp3", SOUND)
    whole = read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    part = read(path)
    assert 0.4 < len(part) / len(whole) < 0.6
    np.testing.assert_array_equal(part, whole[: len(part)])


def test_the_error_of_a_cut_flac_does_not_crash_the_garbage_collector(tmp_path):
    path = write(tmp_path / "a.flac", SOUND)
    path.write_bytes(path.read_bytes()[:-100])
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


@pytest.mark.parametrize("trailer", [b"LIST\4\0\0\0INFO", b"TAG" + b"x" * 125, bytes(512)])
def test_what_usually_follows_the_audio_is_not_a_stale_header(tmp_path, trailer):
    path = write(tmp_path / "a.wav", SOUND)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read(path)) == len(SOUND)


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
