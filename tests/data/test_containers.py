"""Files that are joined, cut off, tagged or padded give all the audio that they hold."""

import io
import struct
import warnings

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc.data.containers import metadata_of
from fastasc.errors import InputError
from tests.data.test_audio import read
from tests.sounds import tone

pytestmark = pytest.mark.filterwarnings("error:.*is cut off")

FORMATS = {
    "wav": ("WAV", "PCM_16"),
    "ulaw.wav": ("WAV", "ULAW"),
    "rf64": ("RF64", "PCM_24"),
    "aiff": ("AIFF", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
}
ALL_FORMATS = FORMATS | {"au": ("AU", "PCM_16"), "w64": ("W64", "PCM_16")}
ID3V1 = b"TAG" + b"\xff\xfb\x90" * 41 + b"xx"
ID3V2 = b"ID3\3\0\0\0\0\x10\0" + b"\xff\xfb\x90\0" * 512
APE_FOOTER = b"APETAGEX" + struct.pack("<4I8x", 2000, 32, 0, 0)


def encoded(suffix, samples, rate=16000, **options):
    container, subtype = ALL_FORMATS[suffix]
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container, **options)
    return file.getvalue()


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0].mean(axis=1)


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def without_xing(mp3):
    return mp3[mp3.index(mp3[:2], 100) :]


@pytest.fixture(scope="module")
def heard(tmp_path_factory):
    def heard(suffix, content, size=5000):
        (path := tmp_path_factory.getbasetemp() / f"sound.{suffix}").write_bytes(content)
        return read(path, size)

    return heard


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("between", [b"", ID3V1 + ID3V2, bytes(3000)], ids=["", "tags", "zeros"])
def test_joined_files_are_heard_whole(heard, suffix, between):
    stereo = np.stack([tone(900), tone(1200)], axis=1)
    files = [encoded(suffix, sound) for sound in (tone(300), stereo, tone(500, seconds=2))]
    expected = np.concatenate([*map(decoded, files)])
    np.testing.assert_allclose(heard(suffix, between.join(files)), expected, atol=1e-6)


@pytest.mark.parametrize("suffix", FORMATS)
def test_joined_files_of_two_rates_are_refused_by_name(heard, suffix):
    content = encoded(suffix, tone(300, seconds=1)) + encoded(suffix, tone(300), 8000)
    with pytest.raises(InputError, match=r"joins recordings of 16000 and 8000 Hz, at 1\.00 s"):
        heard(suffix, content)


@pytest.mark.parametrize("suffix", ALL_FORMATS)
def test_a_cut_off_file_gives_its_start_and_a_warning(heard, suffix):
    content = encoded(suffix, tone(440, seconds=6))
    whole = heard(suffix, content)
    with pytest.warns(UserWarning, match=f"sound.{suffix} is cut off"):
        part = heard(suffix, content[: len(content) * 3 // 4])
    assert 0.4 < len(part) / len(whole) < 0.76
    np.testing.assert_array_equal(part, whole[: len(part)])


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_the_file_after_a_cut_off_one_is_heard(heard, suffix):
    first, second = (encoded(suffix, tone(pitch, seconds=6)) for pitch in (300, 900))
    with pytest.warns(UserWarning, match="cut off"):
        samples = heard(suffix, first[: len(first) * 3 // 4] + second)
    assert len(samples) > 8 * 16000


def test_a_chain_that_ends_in_a_links_header_gives_the_links_before(heard):
    content = encoded("ogg", tone(440))
    with pytest.warns(UserWarning, match="cut off"):
        np.testing.assert_array_equal(heard("ogg", content + content[:999]), decoded(content))


def test_a_cut_off_flac_of_unknown_length_gets_the_warning(heard):
    content = encoded("flac", tone(440, seconds=2))
    with pytest.warns(UserWarning, match="cut off"):
        assert len(heard("flac", content[:22] + bytes(4) + content[26:-99])) == 7 * 4096


@pytest.mark.parametrize(("suffix", "name"), [("wav", b"data"), ("aiff", b"SSND")])
def test_a_header_whose_sizes_were_never_filled_in_is_read_to_the_end(heard, suffix, name):
    content = bytearray(encoded(suffix, tone(440)))
    expected, size = decoded(content), content.index(name) + 4
    content[4:8] = content[size : size + 4] = bytes(4)
    np.testing.assert_array_equal(heard(suffix, content), expected)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
@pytest.mark.parametrize("lead", [b"", ID3V2, b"junk" * 9], ids=["", "tag", "junk"])
def test_an_mp3_without_its_length_is_read_whole(heard, rate, mode, lead):
    loud = np.random.default_rng(0).normal(0, 0.2, rate // 2)
    samples = np.concatenate([loud, np.sin(np.arange(2 * rate) / 20) / 10])
    content = encoded("mp3", samples, rate, bitrate_mode=mode, compression_level=0.3)
    delay = 1105  # of the encoder and the decoder, which the header would have removed
    found = heard("mp3", lead + without_xing(content) + ID3V1)[delay : delay + len(samples)]
    np.testing.assert_allclose(found, decoded(content), atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "ulaw.wav", "rf64"])
@pytest.mark.parametrize(
    "trailer",
    [
        chunk(b"LIST", b"INFO"),
        chunk(b"(c) ", b"x" * 2001),
        chunk(b"\xa9nam", b"x" * 2000),
        chunk(b"LIST", b"INFO" * 2000)[:3000],
        ID3V1,
        ID3V2,
        b"item" * 900 + APE_FOOTER,
        bytes(300_000),
        b"\xff" * 5000,
        bytes(5000) + ID3V2,
        b"Recorded by the pond.\r\n",
        b'{"site": "pond"}\n' * 200,
    ],
    ids=lambda trailer: repr(trailer[:4]),
)
def test_what_follows_a_wavs_audio_is_passed_over(heard, suffix, trailer):
    content = encoded(suffix, tone(440))
    np.testing.assert_array_equal(heard(suffix, content + trailer), decoded(content))


def test_bw64_is_read_as_rf64_is(heard):
    content = encoded("rf64", tone(440))
    np.testing.assert_array_equal(heard("wav", b"BW64" + content[4:]), decoded(content))


def test_a_wavs_metadata_is_found_on_both_sides_of_its_audio(tmp_path):
    wav = encoded("wav", tone(440))
    info = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"At dawn") + chunk(b"IART", b"Moth\0\0"))
    content = wav[:36] + chunk(b"bext", b"odd") + info + wav[36:] + chunk(b"guan", b"GUANO")
    (path := tmp_path / "a.wav").write_bytes(content)
    found = metadata_of(path)
    assert found.keys() == {b"fmt ", b"bext", b"LIST", b"ICMT", b"IART", b"guan"}
    assert (found[b"bext"], found[b"ICMT"], found[b"guan"]) == (b"odd", b"At dawn", b"GUANO")
    path.write_bytes(encoded("flac", tone(440)))
    assert metadata_of(path) == {}


JOINED = {suffix: encoded(suffix, tone(440, seconds=0.3)) * 2 for suffix in FORMATS}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([*FORMATS]), st.floats(0, 1), st.integers(0, 3000), st.binary(max_size=8))
def test_any_damage_gives_samples_or_an_input_error(heard, suffix, place, lost, inserted):
    content = JOINED[suffix]
    start = int(place**3 * len(content))
    try:
        with warnings.catch_warnings(action="ignore"):
            samples = heard(suffix, content[:start] + inserted + content[start + lost :])
    except InputError:
        return
    assert len(samples) and np.isfinite(samples).all()
