"""Plain WAV is read without libsndfile, and gives the samples that libsndfile gives."""

import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.backend.cpu.machine import Machine
from fastasc.data import libsndfile
from fastasc.data.audio import open_audio
from fastasc.errors import InputError
from tests.data.test_audio import patched, read
from tests.sounds import write

SUBTYPES = {
    "u8": "PCM_U8",
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "f64": "DOUBLE",
}


def full_scale_noise(frames, channels):
    return np.random.default_rng(frames).uniform(-1.2, 1.2, (frames, channels)).clip(-1, 1)


def by_libsndfile(path, channel=None, **layout):
    samples = soundfile.read(path, dtype="float32", always_2d=True, **layout)[0].T
    return samples[channel - 1] if channel else sum(samples) * np.float32(1 / len(samples))


@pytest.mark.parametrize(("encoding", "subtype"), SUBTYPES.items())
def test_every_build_unpacks_as_libsndfile_does(tmp_path, instruction_set, encoding, subtype):
    mix_down = Machine(1, instruction_set).kernels.mix_down
    for channels, channel in [(1, None), (2, None), (2, 2), (3, None), (7, 4), (256, None)]:
        frames = 5003 // channels
        path = write(tmp_path / "a.raw", full_scale_noise(frames, channels), subtype=subtype)
        layout = {"samplerate": 16000, "channels": channels, "subtype": subtype}
        mono = np.empty(frames, np.float32)
        energies = mix_down(path.read_bytes(), encoding, channels, channel, mono)
        np.testing.assert_array_equal(mono, by_libsndfile(path, channel, **layout))
        read_alone = mono if channel else soundfile.read(path, **layout)[0]
        expected = [frames * np.mean(samples**2) for samples in (read_alone, mono)]
        np.testing.assert_allclose(energies, expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*is cut off")
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    container=st.sampled_from(["WAV", "WAVEX", "RF64"]),
    subtype=st.sampled_from([*SUBTYPES.values()]),
    frames=st.integers(5, 200).map(lambda n: n**2),
    channels=st.integers(1, 6),
    first_alone=st.booleans(),
    missing_bytes=st.sampled_from([0, 0, 1, 13]),
)
def test_a_plain_wav_needs_no_libsndfile_and_equals_it(
    tmp_path_factory, container, subtype, frames, channels, first_alone, missing_bytes
):
    path, channel = tmp_path_factory.getbasetemp() / "plain.wav", 1 if first_alone else None
    write(path, full_scale_noise(frames, channels), format=container, subtype=subtype)
    path.write_bytes(path.read_bytes()[: -missing_bytes or None])
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(libsndfile, "Decoder")
        np.testing.assert_array_equal(read(path, 30000, channel), by_libsndfile(path, channel))


@pytest.mark.parametrize(
    "options",
    [
        {"format": "WAV", "subtype": "PCM_24", "endian": "BIG"},
        {"format": "WAV", "subtype": "ULAW"},
        {"format": "WAVEX", "subtype": "ALAW"},
        {"format": "AIFF", "subtype": "PCM_32"},
        {"format": "FLAC", "subtype": "PCM_24"},
    ],
    ids=str,
)
def test_other_encodings_equal_libsndfile_too(tmp_path, options):
    path = write(tmp_path / "sound", full_scale_noise(999, 2), **options)
    np.testing.assert_array_equal(read(path), by_libsndfile(path))


@pytest.mark.parametrize(("offset", "value"), [(32, 7), (34, 20)], ids=["frame size", "20 bits"])
def test_a_header_that_is_not_plain_is_left_to_libsndfile(tmp_path, offset, value):
    path = write(tmp_path / "a.wav", full_scale_noise(999, 2), subtype="PCM_24")
    patched(path, offset, struct.pack("<H", value))
    np.testing.assert_array_equal(read(path), by_libsndfile(path))


def test_wavpack_behind_a_plain_header_is_not_taken_for_samples(tmp_path):
    path = patched(write(tmp_path / "a.wav", full_scale_noise(999, 2)), 44, b"wvpk")
    with pytest.raises(InputError, match="libsndfile"):
        read(path)


def test_only_the_channel_that_is_read_must_be_finite(tmp_path):
    samples = full_scale_noise(16000, 2)
    samples[[4000, 8000], [0, 1]] = np.nan
    path = write(tmp_path / "a.wav", samples, subtype="DOUBLE")
    with pytest.raises(InputError, match=r"at 0\.500 s"):
        read(path, size=16000, channel=2)


def test_blocks_may_overlap(tmp_path):
    with open_audio(write(tmp_path / "a.wav", np.arange(7.0), subtype="FLOAT")) as audio:
        blocks = [block.tolist() for block in audio.blocks(3, overlap=2)]
    assert blocks == [[0, 1, 2], [1, 2, 3, 4, 5], [4, 5, 6]]
