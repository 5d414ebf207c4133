"""The limits that docs/data.md states."""

import struct
from pathlib import Path

import numpy as np
import pytest

import fastasc
from fastasc import LEAF, InputError, LogMel, Recipe, Stage
from fastasc.data.audio import open_audio
from tests.sounds import write


@pytest.mark.parametrize(("rate", "channels"), [(1000, 256), (1_000_000, 1)])
def test_audio_at_the_limits_is_read(tmp_path, rate, channels):
    with open_audio(write(tmp_path / "a.wav", np.full((9, channels), 0.5), rate)) as audio:
        assert next(audio.blocks(99)).tolist() == [0.5] * 9


@pytest.mark.parametrize(
    ("rate", "channels", "message"),
    [(999, 1, "rate .* not 999"), (1_000_001, 1, "rate"), (8000, 257, "channels .* not 257")],
)
def test_audio_past_the_limits_is_refused_on_opening(tmp_path, rate, channels, message):
    path = write(tmp_path / "a.wav", np.zeros((9, channels)), rate)
    with pytest.raises(InputError, match=message), open_audio(path):
        pass


@pytest.mark.parametrize(
    ("hidden", "message"),
    [((16385,), "width .* 16384"), ((1,) * 65, "layers .* 64"), ((16384, 16384), f"{2**27}")],
)
def test_a_network_past_the_limits_is_refused_before_it_is_built(hidden, message):
    with pytest.raises(InputError, match=message):
        Recipe(LogMel(), [Stage("big", {LEAF: 1}, hidden=hidden)])


def test_a_model_file_past_the_limit_is_not_unpacked(tmp_path):
    content = bytearray((Path(__file__).parents[1] / "learning/format1.npz").read_bytes())
    unpacked_size_of_last_member = content.rindex(b"PK\1\2") + 24
    struct.pack_into("<I", content, unpacked_size_of_last_member, 2**30)
    (tmp_path / "m.npz").write_bytes(content)
    with pytest.raises(InputError, match="unpacks to more than 1 GiB"):
        fastasc.load(tmp_path / "m.npz")
