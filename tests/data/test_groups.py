import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter, resample_poly

from fastasc import InputError, open_dataset
from fastasc.data.folds import folds_of
from fastasc.data.groups import groups_of
from tests.sounds import tone, touch, write

pytestmark = pytest.mark.filterwarnings("ignore:.*are pieces or copies")


def grouped(folder, **options):
    """The clips of each group, by their paths below the folder."""
    groups = groups_of(open_dataset(folder, **options).clips)
    return {frozenset(str(clip.path.relative_to(folder)) for clip in group) for group in groups}


def rumble(seed, seconds=0.5):
    """Noise whose spectrum falls, as most recordings' does. Every seed sounds the same."""
    noise = np.random.default_rng(seed).normal(0, 0.002, round(seconds * 16000))
    return lfilter([1], [1, -1.8, 0.85], noise)


@pytest.mark.parametrize(
    "scheme",
    [
        "rec{r}_{k:03}",
        "{label}{r}-{k}",
        "{label}_{r}_{k}",
        "Take {r} ({k})",
        "{k:03}_rec{r}",
        "rec{r}part{k}",
        "rec{r}_seg{k}_clean",
        "rec{r}_{letter}",
        "rec{r}_mic{k}",
        "rec{r}.{k}",
        "{word}_{k:02}",
        "{word}-chunk{k}",
        "{word}_{start}_{end}",
        "rec{r}_{start}.0s-{end}.0s",
        "2024050{r}_063000_{k}",
        "2024050{r}_{k:04}",
        "rec{r}/{k:03}",
        "{word}/chunk_{k}",
        "{word}/out{k:03}",
        "rec{r} part {k} of 4",
        "rec{r}_0m{start:02}s",
        "rec{r}_seg{k}_{start}_{end}",
        "rec{r}_start{start}_end{end}",
        "0.9{k}_{k}_rec{r}_{start}.0s_{end}.0s",
    ],
)
def test_pieces_of_one_recording_are_one_group(tmp_path, scheme):
    expected = set()
    for label in ("dog", "cat"):
        for r, word in enumerate(("garden", "kitchen", "barn"), start=1):
            facts = {"label": label, "r": r, "word": word}
            names = (
                scheme.format(k=k, letter="abcd"[k], start=5 * k, end=5 * k + 5, **facts)
                for k in range(4)
            )
            expected.add(files := frozenset(f"{label}/{name}.wav" for name in names))
            touch(tmp_path, *files)
    assert grouped(tmp_path) == expected


@pytest.mark.parametrize(
    "scheme",
    [
        "{label}_{k:03}",
        "{label}{k}",
        "{k}",
        "{k}_{label}",
        "clip_{k:03}",
        "esc50_{k:03}",
        "{label}_16k_{k}",
        "ZOOM{k:04}",
        "Recording ({k})",
        "{two}_{k:03}",
        "batch{half}/{label}_{k}",
        "disk{half}/{k}",
        "2024050{half}_06{k:02}00",
        "2024-05-1{half} 06-{k:02}-30",
        "2024-05-{k:02}",
        "19{half}9-05-{k:02}",
        "S4A0{half}_20240501_06{k:02}00",
        "mic{half}_17000000{k:02}",
        "PTT-2024050{half}-WA{k:04}",
        "speaker{half}_utt{k}",
        "{source}_{k:03}",
        "{public}_{k:03}",
    ],
)
def test_counted_names_still_split(tmp_path, scheme):
    for label in ("dog", "cat"):
        for k in range(1, 11):
            words = {"two": ("near", "far")[k % 2], "source": ("lab2", "field4k9")[k % 2]}
            public = ("esc50", "us8k", "freesound")[k % 3]
            name = scheme.format(label=label, k=k, half=k % 2, public=public, **words)
            touch(tmp_path, f"{label}/{name}.wav")
    assert len(grouped(tmp_path)) == 20


def test_a_recording_whose_pieces_have_several_labels_is_one_group(tmp_path):
    recordings = {frozenset({f"dog/rec{r}_1.wav", f"cat/rec{r}_2.wav"}) for r in range(3)}
    touch(tmp_path, *(file for files in recordings for file in files))
    assert grouped(tmp_path) == recordings


def test_silent_pieces_do_not_join_their_recordings(tmp_path):
    for r in range(3):
        write(tmp_path / f"dog/rec{r}_1.wav", rumble(r))
        write(tmp_path / f"dog/rec{r}_2.wav", np.zeros(8000))
    assert len(grouped(tmp_path)) == 3


def test_the_sound_tells_counted_pieces_from_counted_clips(tmp_path):
    for number, piece in enumerate(np.split(rumble(0, seconds=2), 8)):
        write(tmp_path / f"dog/dog_{number}.wav", piece)
        write(tmp_path / f"cat/cat_{number}.wav", rumble(number + 1, seconds=0.25))
        write(tmp_path / f"hum/hum_{number}.wav", tone(1500, seed=number))
    assert sorted(map(len, grouped(tmp_path))) == [1] * 16 + [8]
    with pytest.raises(InputError, match=r"group of 'dog'.*--group-column none"):
        folds_of(open_dataset(tmp_path))


@pytest.mark.parametrize("lossy", ["ogg", "mp3"])
def test_converted_copies_are_found_under_any_name(tmp_path, lossy):
    expected = set()
    for seed, (a, b, c) in enumerate(["aei", "bfj", "cgk"]):
        sound, files = rumble(seed), (f"dog/{a}.wav", f"dog/low/{b}.wav", f"dog/{c}.{lossy}")
        write(tmp_path / files[0], sound)
        write(tmp_path / files[1], resample_poly(sound, 1, 2) / 3, 8000)
        write(tmp_path / files[2], np.r_[np.zeros(200), sound])
        expected.add(frozenset(files))
    assert grouped(tmp_path) == expected


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_copies_that_differ_only_in_their_tags_are_one_group(tmp_path, suffix):
    (tmp_path / "dog").mkdir()
    copies = "bark", "woof", "barking"
    same_start = np.r_[rumble(0)[:6000], rumble(1)[6000:]]
    for name, sound in [*((name, rumble(0)) for name in copies), ("growl", same_start)]:
        with soundfile.SoundFile(tmp_path / f"dog/{name}.{suffix}", "w", 16000, 1) as file:
            file.title = name * 9
            file.write(sound)
    assert frozenset(f"dog/{name}.{suffix}" for name in copies) in grouped(tmp_path)


def test_other_sounds_over_one_noise_are_no_copies(tmp_path):
    for k, suffix in enumerate(["wav", "flac"] * 3):
        write(tmp_path / f"hum/hum_{k}.{suffix}", tone(400 + 20 * k, seed=0))
    assert len(grouped(tmp_path)) == 6


def test_folders_of_copies_are_not_recordings(tmp_path):
    expected = {frozenset(f"dog/gain{gain}/dog_{k}.wav" for gain in (1, 2)) for k in range(4)}
    for k, gain in np.ndindex(4, 2):
        write(tmp_path / f"dog/gain{gain + 1}/dog_{k}.wav", rumble(k) * (gain + 1))
    assert grouped(tmp_path) == expected


def test_copies_that_keep_their_name_need_no_decoding(tmp_path):
    copies = "x{}.wav", "x{}.npy", "mp3/X{}.MP3", "x{}_louder.wav", "x{} copy.wav"
    expected = {frozenset(f"dog/{name.format(k)}" for name in copies) for k in (1, 11)}
    touch(tmp_path, *(file for files in expected for file in files))
    assert grouped(tmp_path) == expected


def test_grouping_is_announced_and_can_be_overridden(tmp_path):
    files = [f"dog/rec{r}_{k}.wav" for r in (1, 2) for k in (1, 2)]
    touch(tmp_path, *files)
    with pytest.warns(UserWarning, match=r"4 clips .* 2 recordings.*rec1_1.*--group-column none"):
        open_dataset(tmp_path)
    assert len(grouped(tmp_path, group_column="none")) == 4
    rows = map("{},dog,{}\n".format, files, "abab")
    (tmp_path / "meta.csv").write_text("".join(["file,label,group\n", *rows]))
    assert grouped(tmp_path) == {frozenset(files[::2]), frozenset(files[1::2])}
