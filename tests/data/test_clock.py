"""A recording's start is read from its recorder's header or its name."""

import struct

import pytest
import soundfile

from fastasc.data.clock import start_time


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


MOTH = b"Recorded at 23:30:05 14/05/2024 (UTC-3:30) by AudioMoth 24A04F085FDF2750"
AUDIOMOTH = chunk(b"LIST", b"INFO" + chunk(b"ICMT", MOTH))
SONG_METER = chunk(b"guan", b"GUANO|Version:1.0\nTimestamp:2024-05-14 23:30:05-5:00\nModel:SM4")
BWF = chunk(b"bext", bytes(320) + b"2024:05:1423-30-05" + bytes(264))


@pytest.mark.parametrize(
    ("name", "header", "expected"),
    [
        ("a.wav", AUDIOMOTH, "2024-05-14T23:30:05-03:30"),
        ("20240515_030005.WAV", AUDIOMOTH, "2024-05-14T23:30:05-03:30"),
        ("cut_20240514_234000.wav", AUDIOMOTH, "2024-05-14T23:40:00"),
        ("a.wav", SONG_METER, "2024-05-14T23:30:05-05:00"),
        ("a.wav", BWF, "2024-05-14T23:30:05"),
        ("S4A01234_20240514$233005.wav", b"", "2024-05-14T23:30:05"),
        ("5E90A4D4.WAV", b"", "2020-04-10T16:54:44+00:00"),
        ("20241399_000000.wav", chunk(b"bext", bytes(602)), None),
    ],
)
def test_the_start_of_a_recording(tmp_path, name, header, expected):
    path = tmp_path / name
    soundfile.write(path, [0.0] * 10, 8000, format="WAV")
    path.write_bytes(chunk(b"RIFF", path.read_bytes()[8:] + header))
    time = start_time(path)
    assert (time and time.isoformat()) == expected
