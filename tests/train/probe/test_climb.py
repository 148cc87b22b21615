"""The rule and the search, on made-up scores."""

import pytest

from statetrack.errors import InputError
from statetrack.train.probe import rule
from statetrack.train.probe.climb import Climb, Job
from statetrack.train.probe.ladder import Subject, chosen_rungs, ladder, plans, recipe_of

SUBJECT = Subject("gru", {}, {}, tunable=("timescale",))


def scores(*accuracies):
    pairs = zip((*rule.VALIDATION_LENGTHS, *rule.FURTHER_LENGTHS), accuracies, strict=False)
    return [{"length": length, "accuracy": accuracy, "chance": 0.5} for length, accuracy in pairs]


PERFECT, FITTED, GUESSING = scores(*[1] * 6), scores(1, 1, 1, 1, 0.6, 0.5), scores(0.89, *[0.5] * 5)
TRIES = {
    "tracks": {"validation": PERFECT, "test": PERFECT},
    "fails": {"validation": FITTED, "test": []},
    "undecided": {"validation": GUESSING, "test": []},
}


@pytest.mark.parametrize(
    ("validation", "test", "expected"),
    [
        (PERFECT, scores(1, 1, 1, 1, 1, 0.99), "tracks"),
        (PERFECT, scores(1, 1, 1, 1, 1, 0.989), "fails"),
        (PERFECT, scores(1, 1, 1, 1, 1), "fails"),  # its logits overflowed at the target
        (FITTED, PERFECT, "fails"),  # a test cannot choose a try
        (GUESSING, [], "undecided"),
        ([], [], "undecided"),
    ],
)
def test_the_verdict(validation, test, expected):
    tries = [{"validation": validation, "test": test}, TRIES["undecided"]]
    assert rule.verdict(tries, planned=2) == expected
    assert rule.verdict(tries, planned=3) == (expected if expected == "tracks" else None)


def test_the_horizon_ends_at_the_first_miss():
    assert [rule.horizon(scores(*each)) for each in ([0.9, 1], [1, 1, 0.98, 1], [1] * 8)] == [0, 8, 512]


def test_a_try_improves_by_reaching_further_or_by_losing_errors_at_the_target():
    assert rule.is_improving(FITTED, scores(1, 1, 1, 1, 0.8, 0.5))
    assert rule.is_improving(scores(1, 1, 1, 1, 1, 0.94), scores(1, 1, 1, 1, 1, 0.98))
    assert not rule.is_improving(FITTED, scores(1, 1, 1, 1, 0.63, 0.54))


def test_a_try_that_fits_its_training_length_and_guesses_beyond_has_a_shortcut():
    assert rule.has_shortcut(scores(1, 1, 1, 0.97, 0.55, 0.5))
    assert not rule.has_shortcut(scores(1, 1, 1, 1, 0.7, 0.5)) and not rule.has_shortcut(
        scores(1, 1, 0.9, 0.6, 0.5, 0.5)
    )


def climbed(outcome, rungs=(), results=None, tries=3, workers=1):
    """Runs a climb in which the try that began last always ends first. Returns its results and the tries made."""
    climb, running, made = Climb(SUBJECT, chosen_rungs(rungs), tries, {} if results is None else results), [], []
    while not climb.finished:
        while len(running) < workers and (job := climb.start_next()):
            running.append(job)
        made.append(job := running.pop())
        climb.record(job, TRIES[outcome(job)] | {"plan": climb.plan(job)})
    return climb.results, made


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
def test_only_a_failure_on_a_special_case_skips_a_rung(rung, verdict, skipped):
    results, made = climbed(lambda job: verdict if job.rung == rung else "tracks")
    assert skips(results) == skipped and not {job.rung for job in made} & skipped.keys()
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


def test_the_results_do_not_depend_on_the_number_of_workers():
    def outcome(job):
        return "tracks" if job.number and job.rung != "z3" else "fails"

    (alone, few), (together, many) = (climbed(outcome, workers=count) for count in (1, 16))
    assert alone == together and len(few) < len(many)


def test_a_climb_resumes_and_more_tries_can_undo_a_skip():
    def outcome(job):
        return "tracks" if job.number == 3 else "fails"

    results, _ = climbed(outcome, ["z3", "a5"])
    assert climbed(outcome, ["z3", "a5"], results)[1] == [] and skips(results) == {"a5": "z3"}
    assert climbed(outcome, ["z3"], results, tries=9)[1] == [Job("z3", 3)]
    assert (results["z3"]["verdict"], results["a5"]["verdict"], skips(results)) == ("tracks", None, {})


def test_tries_of_another_search_are_not_mixed_in():
    results, _ = climbed(lambda job: "fails", ["z3"])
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
