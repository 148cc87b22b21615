"""The search, on made-up scores."""

import pytest

from statetrack.errors import InputError
from statetrack.train.experiments.ladder import rounds
from statetrack.train.experiments.ladder.policy import Ladder
from statetrack.train.experiments.ladder.rungs import Subject, chosen_rungs, ladder, plans, recipe_of
from statetrack.train.experiments.store import Store

SUBJECT = Subject("gru", {}, {}, tunable=("timescale",))


def scores(*accuracies, traces=1000):
    pairs = zip(rounds.TEST_LENGTHS, accuracies, strict=False)
    return [
        {"length": length, "traces": traces, "accuracy": each, "interval": [each - 0.005, each + 0.005], "chance": 0.5}
        for length, each in pairs
    ]


PERFECT, FITTED, GUESSING = scores(*[1] * 6), scores(1, 1, 1, 1, 0.6, 0.5), scores(0.89, *[0.5] * 5)
TRIES = {
    "tracks": {"validation": PERFECT, "test": PERFECT},
    "fails": {"validation": FITTED, "test": []},
    "undecided": {"validation": GUESSING, "test": []},
}


@pytest.fixture
def climbed(tmp_path_factory):
    def climb(outcome, rungs=(), results=None, tries=3, workers=1):
        """The try that began last always ends first. Returns the rungs' results, and the tries that were made."""
        store, probe = Store(tmp_path_factory.mktemp("probe")), {"rungs": {} if results is None else results}
        policy, running, made = Ladder(SUBJECT, chosen_rungs(rungs), tries, probe, store), [], []
        while wanted := policy.wanted():
            running += [trial for trial in wanted if trial not in running][: workers - len(running)]
            made.append(trial := running.pop())
            found = outcome(trial)
            record = {"status": "finished", "plan": trial.plan, "steps": 1, "seconds": 1, "ended": "stalled"}
            policy.ended(trial, store.end(trial, record | (TRIES[found] if isinstance(found, str) else found)))
        return probe["rungs"], made

    return climb


@pytest.mark.parametrize(
    ("validation", "test", "expected"),
    [
        (PERFECT, scores(1, 1, 1, 1, 1, 0.996), "tracks"),
        (PERFECT, scores(1, 1, 1, 1, 1, 0.991), "undecided"),  # borderline, whatever the other tries do
        (PERFECT, scores(1, 1, 1, 1, 1, 0.984), "fails"),
        (PERFECT, scores(1, 1, 1, 1, 1), "fails"),  # its logits overflowed at the target, and the other try fails
        (PERFECT, [], "undecided"),  # the traces that chose it cannot confirm it
        (GUESSING, [], "fails"),
    ],
)
def test_a_rungs_verdict_is_that_of_its_best_try(climbed, validation, test, expected):
    own = {"validation": validation, "test": test}
    results, _ = climbed(lambda trial: own if trial.number else "fails", ["parity"], tries=2)
    assert results["parity"]["verdict"] == expected and ("reason" in results["parity"]) == (expected == "undecided")


@pytest.mark.parametrize(
    ("history", "ended"),
    [
        ([PERFECT], "chosen"),
        ([scores(1, 1, 1, 0.97, 0.55, 0.5)], "shortcut"),
        ([scores(1, 1, 0.9, 0.6, 0.5, 0.5)], None),  # every try may double once
        ([GUESSING] * 2, None),  # and twice, if it has not learnt the short case
        ([GUESSING] * 3, "stalled"),
        ([FITTED, scores(1, 1, 1, 1, 0.8, 0.5)], None),  # it reaches further
        ([scores(1, 1, 1, 1, 1, 0.94), scores(1, 1, 1, 1, 1, 0.98)], None),  # it loses errors at the target
        ([FITTED, scores(1, 1, 1, 1, 0.63, 0.54)], "stalled"),
    ],
)
def test_a_try_goes_on_while_it_improves(history, ended):
    assert rounds.ending(history) == ended


def skips(results):
    return {name: result["implied_by"] for name, result in results.items() if "implied_by" in result}


@pytest.mark.parametrize(
    ("rung", "verdict", "skipped"),
    [
        ("z3", "fails", {"a5": "z3"}),  # and not s3, which one layer of DeltaNet tracks
        ("parity", "fails", {"s3": "parity", "s5": "parity"}),
        ("s3", "fails", {"s5": "s3"}),
        ("flip_flop", "fails", {}),
        ("parity", "undecided", {}),
    ],
)
def test_only_a_failure_on_a_special_case_skips_a_rung(climbed, rung, verdict, skipped):
    results, made = climbed(lambda trial: verdict if trial.rung == rung else "tracks")
    assert skips(results) == skipped and not {trial.rung for trial in made} & skipped.keys()
    expected = dict.fromkeys(results, "tracks") | {rung: verdict} | dict.fromkeys(skipped, "fails")
    assert {name: result["verdict"] for name, result in results.items()} == expected
    assert [len(result["tries"]) for name, result in results.items() if name not in skipped].count(1) == 5 - len(
        skipped
    )


def test_a_skipped_rungs_words_include_those_of_the_rung_that_it_contains():
    from statetrack.dataset_scripts.tasks.word_problem.words import load_problem

    def orders(rung):
        group = load_problem(ladder()[rung].forms["product"]["problem"])
        return {group.solve([symbol] * 6).index("0") + 1 for symbol in group.generators}

    for rung in chosen_rungs([]):
        assert all(orders(lower) <= orders(rung.name) for lower in rung.contains)
    assert not orders("z3") <= orders("s3")


def test_the_results_do_not_depend_on_the_number_of_workers(climbed):
    def outcome(trial):
        return "tracks" if trial.number and trial.rung != "z3" else "fails"

    (alone, few), (together, many) = (climbed(outcome, workers=count) for count in (1, 16))
    assert alone == together and len(few) < len(many)


def test_a_climb_resumes_and_more_tries_can_undo_a_skip(climbed):
    def outcome(trial):
        return "tracks" if trial.number == 3 else "fails"

    results, _ = climbed(outcome, ["z3", "a5"])
    assert climbed(outcome, ["z3", "a5"], results)[1] == [] and skips(results) == {"a5": "z3"}
    assert [(trial.rung, trial.number) for trial in climbed(outcome, ["z3"], results, tries=9)[1]] == [("z3", 3)]
    assert (results["z3"]["verdict"], results["a5"]["verdict"], skips(results)) == ("tracks", None, {})


def test_tries_of_another_search_are_not_mixed_in(climbed):
    results, _ = climbed(lambda trial: "fails", ["z3"])
    results["z3"]["tries"][1]["plan"]["learning_rate"] *= 2
    with pytest.raises(InputError, match="the search on z3 has changed"):
        climbed(None, ["z3"], results)


def test_a_users_search_multiplies_the_tries_and_a_given_setting_is_left_alone():
    subject = Subject("gru", {"timescale": 7}, {"state_size": [8, 9], "learning_rate": [0.5]}, tunable=())
    recipes = [recipe_of(subject, ladder()["s3"], plan, 1) for plan in plans(subject, ladder()["s3"], tries=2)]
    assert [(each.seed, each.model["state_size"]) for each in recipes] == [(0, 8), (0, 9), (1, 8), (1, 9)]
    assert {(each.learning_rate, each.model["timescale"]) for each in recipes} == {(0.5, 7)}


def test_repl_is_climbed_only_on_request_and_first_with_fixed_start_values():
    from statetrack.dataset_scripts import generate_trace

    def starts(rung):
        (settings,) = recipe_of(SUBJECT, rung, plans(SUBJECT, rung)[0], 1).stage_settings(3)
        traces = [generate_trace(settings, index=index) for index in range(8)]
        assert all(len(chances) == 1 for trace in traces for chances in trace.probabilities)
        return {
            tuple(line for line in trace.text.splitlines() if line[-4:-1] == " = " and line[-1].isdigit())
            for trace in traces
        }

    assert [rung.name for rung in chosen_rungs([])] == ["flip_flop", "parity", "z3", "s3", "a5", "s5"]
    assert [len(starts(rung)) for rung in chosen_rungs(["repl"])] == [1, 8]


def test_a_try_may_be_for_some_rungs_alone_and_have_settings_that_go_together():
    def widened(rung, *tunable):
        planned = plans(Subject("m2rnn", {}, {}, tunable), ladder()[rung])
        return [plan["settings"] for plan in planned if plan["settings"]]

    assert widened("s5", "head_dim", "expand_v") == [{"head_dim": 1, "expand_v": 64}]
    assert widened("s5", "expand_v") == widened("parity", "head_dim", "expand_v") == []
