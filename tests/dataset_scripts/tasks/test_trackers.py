import numpy as np
import pytest

from statetrack.dataset_scripts import PfsaSettings, beliefs, generate_trace, random_automaton
from statetrack.dataset_scripts.tasks.pfsa.sinkhorn import sinkhorn
from statetrack.dataset_scripts.tasks.pfsa.trackers import PRECISIONS, best_gains, track
from statetrack.dataset_scripts.tasks.transcripts.automata import ABSORBING
from statetrack.errors import InputError
from support.pfsa import maybe, session

JOINT = generate_trace(PfsaSettings(length=1100, automaton=ABSORBING, adversarial=True))
MARGINAL = generate_trace(PfsaSettings(length=30, adversarial=True))


def masses(*arguments):
    return [reading.mass for reading in track(*arguments)]


def test_joint_decay():
    assert set(JOINT.values) == {"0"} and JOINT.probabilities == [{"0": 0.5, "1": 0.5}] * 1100
    assert JOINT.filtered(1).snapshots[2200] == {"state 0": 0.5, "state 1": 0.5, "state 2": 0}
    assert masses(JOINT, "joint", "fp64")[:1000] == [2.0**-t for t in range(1, 1001)]


@pytest.mark.parametrize(("precision", "step"), [("fp16", 25), ("bf16", 134), ("fp32", 150), ("fp64", 1075)])
def test_the_joint_mass_underflows_and_the_others_do_not(precision, step):
    readings = track(JOINT, "joint", precision)
    assert abs([reading.mass for reading in readings].index(0) + 1 - step) <= 2
    assert readings[step + 2].probabilities is None
    assert set(masses(JOINT, "exact", precision)) == set(masses(JOINT, "joint_gain", precision)) == {1}


def test_a_gain_of_two_is_best_there_and_no_gain_holds_a_random_stream():
    assert best_gains([JOINT]) == {("u", "0"): 2}
    trace = generate_trace(PfsaSettings(3, 2000, random_spacing=False))
    held = np.log2(masses(trace, "joint_gain", "fp64"))
    assert abs(held[-1]) < 1e-6 and abs(held).max() > 10 and masses(trace, "joint", "fp64")[-1] < 1e-300


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("stream", "names"), [({"variables": 4}, 4), ({"automaton": random_automaton(2)}, 3)])
def test_a_full_reveal_restores_the_mass(precision, stream, names):
    trace = generate_trace(PfsaSettings(length=200, full_spacing=100, **stream))
    found = masses(trace, "joint", precision)
    for commands in (100, 200):
        last = [index for index, reveal in enumerate(trace.reveals) if reveal.commands == commands][names - 1]
        assert found[last] == 1 and found[last - 1] < 1e-6


def test_marginal_decay():
    assert masses(MARGINAL, "marginal", "fp64") == [2.0**-t for t in range(1, 31)] + [1]
    assert set(masses(MARGINAL, "marginal_renormalised", "fp16")) == {1}
    assert list(MARGINAL.probabilities[-1].values()) == [1]
    assert track(MARGINAL, "marginal", "fp32")[-1].probabilities == MARGINAL.probabilities[-1]
    assert track(MARGINAL, "marginal", "fp16")[-1].probabilities is None


def test_marginals_are_not_bayes():
    """Under the three rotations, revealing one variable fixes the others."""
    H = np.full((3, 3), 1 / 3)
    H[0], H[:, 0], H[0, 0] = 0, 0, 1
    assert sinkhorn(H[None])[0].tolist() == [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    trace = session("a, b, c = 0, 1, 2", maybe("a", "b", 0.25), maybe("b", "c"), maybe("a", "c", 0.25), "b 2", "a 0")
    assert trace.probabilities[-1]["0"] == pytest.approx(5 / 8)
    kept, crossed = (19 * 11) ** 0.5, (9 * 9) ** 0.5  # a and c hold 0 and 1 with weights [[19, 9], [9, 11]] / 32
    marginal = track(trace, "marginal_renormalised", "fp64")[-1].probabilities["0"]
    assert marginal == pytest.approx(kept / (kept + crossed))


def test_sinkhorn_gives_the_limit():
    a, b, c, d = 1, 2e-9, 3e5, 4
    p = (a * d) ** 0.5 / ((a * d) ** 0.5 + (b * c) ** 0.5)
    expected = [[[p, 1 - p], [1 - p, p]], np.eye(2)]
    assert sinkhorn(np.array([[[a, b], [c, d]], [[1, 5], [0, 1]]])) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("tracker", ["exact", "joint", "joint_gain"])
def test_joint_trackers_are_exact_until_they_underflow(tracker):
    trace = generate_trace(PfsaSettings(4, 100, full_spacing=30))
    found = [reading.probabilities for reading in track(trace, tracker, "fp64")]
    assert found == [pytest.approx(each) for each in trace.probabilities]


@pytest.mark.parametrize("tracker", ["marginal", "marginal_renormalised"])
def test_marginal_trackers_are_exact_up_to_the_first_reveal(tracker):
    trace = generate_trace(PfsaSettings(5, 12, spacing=None, random_start=True))
    assert len(trace.probabilities[0]) > 1
    assert beliefs(trace, tracker=tracker)[0]["probabilities"] == pytest.approx(trace.probabilities[0])
    with pytest.raises(InputError, match="needs variables with distinct values"):
        track(JOINT, tracker, "fp32")
