from itertools import product

import numpy as np
import pytest

from fastasc.augment.rooms import Room, Rooms
from fastasc.errors import InputError
from tests.sounds import tone, write

RATE = 34300
"""A sample is a centimetre."""


def room(size=(8, 6, 4), source=(2, 3, 1.5), microphone=(6, 3, 1.5), seconds=0.2):
    return Room(*(np.array(place, float) for place in (size, source, microphone)), seconds)


def test_the_direct_sound_and_the_first_reflections_come_when_geometry_says():
    echoes, wall = room().echoes(RATE), room().reflection
    # Direct; off the floor, a 3-4-5 triangle; off the ceiling; off both side walls at once.
    metres = np.array([4, 5, np.hypot(4, 5), np.hypot(4, 6)])
    assert np.flatnonzero(echoes)[:4].tolist() == [400, 500, 640, 721]
    expected = np.array([1, wall, wall, 2 * wall]) / (4 * np.pi * metres)
    np.testing.assert_allclose(echoes[[400, 500, 640, 721]], expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_echoes_are_allen_and_berkleys_sum(seed):
    office = Room.office(np.random.default_rng(seed))
    office = Room(office.size, office.source, office.microphone, 0.05)
    expected = np.zeros(400)
    for mirrored in np.array([*product((0, 1), repeat=3)]):
        cells = np.array([*product(range(-5, 6), repeat=3)])
        images = (1 - 2 * mirrored) * office.source + 2 * cells * office.size
        metres = np.linalg.norm(images - office.microphone, axis=1)
        walls = (abs(cells - mirrored) + abs(cells)).sum(axis=1)
        delays = np.rint(metres / 343 * 8000).astype(int)
        pulses = office.reflection**walls / (4 * np.pi * metres)
        np.add.at(expected, delays[delays < 400], pulses[delays < 400])
    np.testing.assert_allclose(office.echoes(8000), expected, rtol=1e-4)


def test_the_walls_absorb_what_eyrings_formula_asks():
    absorption = 1 - room().reflection ** 2
    assert 0.161 * 192 / (-208 * np.log(1 - absorption)) == pytest.approx(0.2, rel=1e-3)


@pytest.mark.parametrize("seconds", [0.25, 0.5])
def test_sound_dies_away_a_little_more_slowly_than_in_a_diffuse_field(seconds):
    response = room((4.1, 3.7, 3.3), (1.1, 0.9, 1.3), (2.9, 2.5, 1.7), seconds).response(16000)
    left = np.cumsum(response[::-1].astype(float) ** 2)[::-1]
    decibels = 10 * np.log10(left / left[0])
    measured = 3 * (np.argmax(decibels < -25) - np.argmax(decibels < -5)) / 16000
    assert seconds < measured < 1.3 * seconds


def test_the_response_has_no_hum_and_nothing_before_the_direct_sound():
    response, echoes = room().response(RATE), room().echoes(RATE)
    assert abs(response.sum()) < 1e-3 * echoes.sum()
    assert abs(response[:380]).max() < 1e-2 * response[400]


def test_a_recorded_room_is_convolved_without_its_delay_at_the_same_energy(tmp_path):
    response = np.zeros((2000, 2))
    response[[816, 900, 1500], 0], response[300, 1] = (0.5, -0.3, 0.1), 0.9
    rooms = Rooms.recorded([write(tmp_path / "hall.wav", response, subtype="FLOAT")], 16000, 0)
    sound = tone(300, 0.1)
    expected = np.convolve(sound, response[800:, 0])[: len(sound)]
    expected *= np.linalg.norm(sound) / np.linalg.norm(expected)
    np.testing.assert_allclose(rooms.reverberate(sound, 0), expected, atol=1e-5)


def test_a_recorded_room_is_brought_to_the_corpuss_rate(tmp_path):
    response = np.zeros(9600)
    response[[480, 5280]] = 0.9, 0.45
    heard = Rooms.recorded([write(tmp_path / "a.wav", response, 48000)], 16000, 0).response(0)
    direct = heard.argmax()
    assert heard[direct + 1600] == pytest.approx(0.5, abs=0.01)


def test_a_useless_response_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no audio under this folder"):
        Rooms.recorded([tmp_path], 16000, 0)
    with pytest.raises(InputError, match=r"dead\.wav cannot serve .* silent"):
        Rooms.recorded([write(tmp_path / "dead.wav", np.zeros(100))], 16000, 0)
