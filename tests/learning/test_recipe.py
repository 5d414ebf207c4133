import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastasc import LEAF, PARENT, InputError, LogMel, Recipe, Stage
from fastasc.learning.built_in import hierarchical
from fastasc.learning.callbacks import rate_share_after
from fastasc.learning.recipe_file import with_settings
from fastasc.learning.schedule import Schedule


def test_hierarchical_is_xus_three_networks():
    recipe = hierarchical()
    assert [(stage.name, stage.heads) for stage in recipe.stages] == [
        ("dnn1", {PARENT: 1}),
        ("dnn2", {LEAF: 1}),
        ("dnn3", {LEAF: 0.6, PARENT: 0.4}),
    ]
    assert {(s.hidden, s.input_dropout, s.hidden_dropout) for s in recipe.stages} == {
        ((500, 500), 0.1, 0.3)
    }


def test_a_deeper_taxonomy_goes_from_coarse_to_fine():
    heads = [stage.heads for stage in hierarchical(3).stages]
    assert heads == [{2: 1}, {1: 1}, {0: 1}, {0: 0.6, 1: 0.2, 2: 0.2}]


def test_settings_reach_the_front_end_every_stage_or_one():
    changes = {"dnn2.epochs": "7", "epochs": 2, "fmax": None, "bands": "60", "hidden": "64, 32"}
    recipe = with_settings(hierarchical(), changes | {"dnn3.heads": "0:0.7,1:0.3"})
    assert recipe.front_end == LogMel(bands=60)
    assert [(s.epochs, s.hidden) for s in recipe.stages] == [(n, (64, 32)) for n in (2, 7, 2)]
    assert recipe.stages[2].heads == {LEAF: 0.7, PARENT: 0.3}


def test_a_value_needs_no_text_form():
    changes = {"hidden": np.array([64, 32]), "epochs": np.int64(3), "dnn3.heads": {LEAF: 1 / 3}}
    stage = with_settings(hierarchical(), changes).stages[2]
    assert (stage.hidden, stage.epochs, stage.heads) == ((64, 32), 3, {LEAF: 1 / 3})
    assert with_settings(hierarchical(), {"hidden": 64}).stages[0].hidden == (64,)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("learning_rat", "1", "Did you mean 'learning_rate'"),
        ("dnn9.epochs", "1", "no setting 'dnn9.epochs'"),
        ("epochs", "1.5", "epochs must be a whole number"),
        ("learning_rate", "nan", "learning_rate must be"),
        ("hidden_dropout", "1", "below 1"),
        ("hidden", "wide", "width must be"),
        ("hidden", "16384,16384", "number of weights"),
        ("dnn2.hidden", "64", "must keep the hidden layers"),
        ("dnn1.frozen", "1", "no stage has trained"),
        ("heads", "1:1", "head on the labels"),
        ("fmax", "9000", "fmax must be"),
        ("calibrate", "perhaps", "true or false"),
        ("texture", "5000", "texture must be"),
        ("mixup", "2", "mixup must be"),
        ("decay", "linear", "cosine or constant"),
    ],
)
def test_a_wrong_setting_is_named(key, value, message):
    with pytest.raises(InputError, match=message):
        with_settings(hierarchical(), {key: value})


def test_stages_need_names_of_their_own():
    with pytest.raises(InputError, match="name of its own"):
        Recipe(LogMel(), [Stage("a", {LEAF: 1})] * 2)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(frames=st.integers(1, 10**5), batch_size=st.integers(16, 5000), epochs=st.integers(1, 5))
def test_a_schedule_shows_every_frame_exactly_so_many_times(frames, batch_size, epochs):
    schedule = Schedule(Stage("a", {LEAF: 1}, epochs=epochs, batch_size=batch_size), frames)
    slices, rates, _ = zip(*schedule.slices(), strict=True)
    batches = epochs * len(range(0, frames, batch_size))
    assert [step for steps in slices for step in steps] == list(range(batches))
    assert schedule.rows_shown(batches) == epochs * frames
    assert all(len(steps) % 32 == 0 for steps in slices[:-1])
    assert list(rates) == sorted(rates, reverse=True) and 0 < rates[-1] <= rates[0] <= 0.01


def test_frames_that_fill_a_quarter_of_a_batch_get_a_quarter_of_the_rate():
    stage = Stage("a", {LEAF: 1}, batch_size=40, learning_rate=0.2, decay="constant")
    assert {rate for _, rate, _ in Schedule(stage, rows=10).slices()} == {0.05}


@pytest.mark.parametrize(("frames", "epochs"), [(9, 200), (10**4, 20), (10**5, 10), (10**7, 1)])
def test_the_default_length_suits_the_data(frames, epochs):
    assert Schedule(Stage("a", {LEAF: 1}), frames).epochs == epochs


def test_the_limit_on_weights_counts_the_head():
    recipe = Recipe(LogMel(), [Stage("a", {LEAF: 1}, hidden=(16384,))])
    with pytest.raises(InputError, match="number of weights"):
        recipe.require_size(classes=8000)


@pytest.mark.parametrize(
    ("losses", "share", "share_with_epochs"),
    [
        ([3, 2, 1, 0.5], 1, 1),
        ([3, 2, 1.999], 1, 1),
        ([3, 2, 1.999, 2.5], 0.1, 0.1),
        ([2, 2, 2, 1, 1, 1], 0.01, 0.01),
        ([2] * 7, 0, 0.01),
    ],
)
def test_each_plateau_divides_the_rate_by_ten_and_the_third_stops(losses, share, share_with_epochs):
    checks = [(100 * number, loss) for number, loss in enumerate(losses, start=1)]
    stages = (Stage("a", {LEAF: 1}, decay="plateau", epochs=epochs) for epochs in (None, 9))
    shares = [rate_share_after(checks, stage) for stage in stages]
    assert shares == pytest.approx([share, share_with_epochs])
