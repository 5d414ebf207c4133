import io
import struct

import numpy as np
import pytest
import soundfile

from fastasc import InputError
from fastasc.data.audio import SAMPLE_FORMATS, open_stream

STEREO = np.random.default_rng(0).uniform(-0.9, 0.9, (1001, 2))


class Trickle(io.BytesIO):
    """Gives less than is asked for, as a pipe may."""

    def read(self, size):
        return super().read(min(size, 7))


def encoded(container, subtype="PCM_16", samples=STEREO):
    soundfile.write(file := io.BytesIO(), samples, 8000, subtype, format=container)
    return file.getvalue()


def heard(data, rate=None, channels=1, sample_format="s16"):
    audio = open_stream(Trickle(data), rate, channels, sample_format, None)
    assert audio.sample_rate == 8000
    return np.concatenate([*audio.blocks(2)])


def mono(wav):
    return soundfile.read(io.BytesIO(wav), dtype="float32")[0].mean(axis=1)


@pytest.mark.parametrize("name", SAMPLE_FORMATS)
def test_raw_and_wav_streams_hold_the_samples_of_the_file(name):
    subtype = {"u8": "PCM_U8", "f32": "FLOAT"}.get(name, f"PCM_{name[1:]}")
    wav = encoded("WAVEX", subtype)
    np.testing.assert_array_equal(heard(wav + b"LIST\4\0\0\0INFO"), mono(wav))
    cut_in_a_frame = encoded("RAW", subtype) + b"\1"
    np.testing.assert_array_equal(heard(cut_in_a_frame, 8000, 2, name), mono(wav))


@pytest.mark.parametrize("size", [0, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_a_header_that_cannot_know_its_length_is_read_to_the_end(size):
    wav = encoded("WAV")
    riff = struct.pack("<I", min(size + 36, 2**32 - 1))
    piped = wav[:4] + riff + wav[8:40] + struct.pack("<I", size) + wav[44:]
    np.testing.assert_array_equal(heard(piped), mono(wav))


@pytest.mark.parametrize("magic", [b"RF64", b"BW64"])
def test_rf64_ends_where_it_says_or_else_with_the_stream(magic):
    wav = magic + encoded("RF64")[4:]
    expected = mono(encoded("RF64"))
    np.testing.assert_array_equal(heard(wav + b"LIST\4\0\0\0INFO", rate=1000), expected)
    for unknown in (bytes(8), b"\xff" * 8):
        np.testing.assert_array_equal(heard(wav[:28] + unknown + wav[36:]), expected)


def test_wavs_in_a_row_are_all_heard():
    wavs = [encoded("WAV"), encoded("RF64", "PCM_24"), encoded("WAV", "FLOAT")]
    np.testing.assert_array_equal(heard(b"".join(wavs)), np.concatenate([*map(mono, wavs)]))


def test_a_stream_that_ends_before_its_header_says_gets_a_warning():
    with pytest.warns(UserWarning, match="The stream is cut off"):
        assert len(heard(encoded("WAV")[:-400])) == len(STEREO) - 100


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "No audio"),
        (bytes(99), {}, "--rate"),
        (bytes(99), {"rate": 3}, "sample rate"),
        (bytes(99), {"rate": 8000, "channels": 0}, "channels"),
        (bytes(99), {"rate": 8000, "sample_format": "s8"}, "sample format"),
        (encoded("WAV")[:30], {}, "cut short"),
        (encoded("WAV")[:44], {}, "no audio"),
        (encoded("WAV", "IMA_ADPCM"), {}, "Only plain samples"),
        (encoded("FLAC"), {"rate": 8000}, "Only plain samples"),
        (encoded("WAV", "FLOAT", np.array([0, np.nan])), {}, "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_stream_says_why(data, options, message):
    with pytest.raises(InputError, match=message):
        heard(data, **options)
