"""Every backend degrades frames as the formula says."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from fastasc.backend.values import Clips
from fastasc.errors import InputError
from tests.backend.cases import assert_close, random_degradations


def reference(frames, changes, clip):
    length, delay, flicker = changes.lengths[clip], changes.delays[clip], changes.flicker
    wet, decay = float(changes.wets[clip]), float(changes.decays[clip])
    powers = np.exp(frames.astype(np.float64))
    level = powers.mean(axis=0) @ changes.widths
    once = np.pad(powers, ((0, changes.periods[clip] - len(frames)), (0, 0)))
    powers = np.pad(np.tile(once, (length, 1)), ((delay, 0), (0, 0)))[:length]
    times = changes.phases[clip] + np.arange(length)
    tail = lfilter([1 - decay], [1, -decay], powers, axis=0)
    tail *= flicker[(times + len(flicker) // 2) % len(flicker)]
    noise = level * changes.noises[clip] * flicker[times % len(flicker)]
    return np.log(changes.gains[clip] * ((1 - wet) * powers + wet * tail) + noise + 1e-10)


@pytest.mark.parametrize(("lengths", "bands"), [((200, 31), 60), ((1, 2), 1), ((7, 1, 3), 131)])
def test_degraded_frames_agree_with_the_reference(backend, lengths, bands):
    clips, changes = random_degradations(lengths, bands)
    copies = backend.degrade(clips, changes)
    expected = [reference(clips[clip], changes, clip) for clip in range(len(clips))]
    assert copies.lengths.tolist() == [*map(len, expected)]
    assert_close(backend.to_host(copies.values), np.concatenate(expected), atol=2e-5)


def test_clips_may_overlap_and_be_held(backend):
    clips, changes = random_degradations((9, 9), 5)
    clips = Clips(clips.values, np.array([4, 0]), clips.lengths)
    expected = np.concatenate([reference(clips[clip], changes, clip) for clip in (0, 1)])
    copies = backend.degrade(backend.hold(clips), changes)
    assert_close(backend.to_host(copies.values), expected, atol=2e-5)


def test_a_copy_that_cannot_hold_its_clip_is_refused(backend):
    clips, changes = random_degradations((9,), 5)
    with pytest.raises(InputError, match="long enough"):
        backend.degrade(clips, replace(changes, lengths=np.array([8])))
