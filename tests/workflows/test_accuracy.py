"""The default recipe, on scenes that are hard enough to show when a part of it is harmed.

The classes share their long-term spectrum, which varies from clip to clip, and differ in rhythm,
attack or fine structure. In training each class has a level of its own, which misleads in the test.
"""

import numpy as np

import fastasc

RATE = 16000
TIME = np.arange(int(1.5 * RATE)) / RATE
HERTZ = np.fft.rfftfreq(len(TIME), 1 / RATE).clip(50)


def pulses(rng, rate):
    """How far each moment is through its pulse, from 0 to 1."""
    return (TIME * rate * rng.uniform(0.8, 1.25) + rng.random()) % 1


def unchanged(rng):
    return 1


# For each class, an envelope in time and a gain by frequency.
SCENES = {
    "steady": (unchanged, unchanged),
    "waves": (lambda rng: 1 + 0.1 * np.sin(2 * np.pi * pulses(rng, 1.5)), unchanged),
    "flutter": (lambda rng: 1 + 0.1 * np.sin(2 * np.pi * pulses(rng, 8)), unchanged),
    "knocks": (lambda rng: 1 + 0.5 * np.exp(-5 * pulses(rng, 3)), unchanged),
    "swells": (lambda rng: 1 + 0.5 * np.exp(5 * (pulses(rng, 3) - 1)), unchanged),
    "engine": (unchanged, lambda rng: 1 + 0.15 * np.cos(2 * np.pi * HERTZ / rng.uniform(250, 300))),
    "whine": (unchanged, lambda rng: 1 + 0.4 * (abs(HERTZ - rng.uniform(5e3, 6e3)) < 200)),
}


def scenes(clips, seed, decibels):
    """So many clips of each class. ``decibels`` gives a level from the class's number."""
    rng, waveforms = np.random.default_rng(seed), []
    for number, (envelope, gain) in enumerate(SCENES.values()):
        for _ in range(clips):
            colour = HERTZ ** rng.uniform(-0.5, 0) * gain(rng)
            sound = np.fft.irfft(np.fft.rfft(rng.normal(size=len(TIME))) * colour) * envelope(rng)
            waveforms.append(sound / sound.std() * 0.02 * 10 ** (decibels(number) / 20))
    return fastasc.Dataset.from_arrays(waveforms, np.repeat([*SCENES], clips), RATE)


def test_the_default_recipe_is_accurate_and_knows_how_sure_it_is():
    train = scenes(20, seed=1, decibels=lambda number: 0.5 * (number - 3))
    test = scenes(30, seed=2, decibels=lambda number: 2 * (3 - number))
    report = fastasc.eval(fastasc.train(train, device="cpu"), test, device="cpu")
    # Seeds differ by 3 points. No gain, short textures, too few steps or no top bands cost over 15.
    assert report.accuracy > 0.74 and report.log_loss < 0.6
