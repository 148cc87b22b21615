"""No false proof. These call the search alone, without the hunt that `verify` adds to it."""

import itertools
import random
import string

import pytest
import torch

from statetrack.dataset_scripts import AutomatonSettings, TraceSettings, WordSettings, generate_trace, parse_transcript
from statetrack.dataset_scripts.task import task_of
from statetrack.dataset_scripts.tasks.transcripts.session import render
from statetrack.dataset_scripts.tasks.transcripts.statements import Assign, Command, Print
from statetrack.eval import score, verify_model
from statetrack.eval.verification import product
from statetrack.eval.verification.machine import NoProof
from statetrack.eval.verification.proof import prove
from statetrack.modeling.checks.conformance import small_model
from support.brute_force import right_by_brute_force, text_moves
from support.registers import NEW, Rule, built, tracker_rules


def language_of(settings):
    return task_of(settings).language(settings)


def refutation(model, tokenizer, n):
    """Returns the first suspect that the model really gets wrong."""
    proof, suspects = prove(model, tokenizer, language_of(TraceSettings(n)))
    assert proof is None
    return next(trace for trace in suspects if score(model, tokenizer, [trace])["final_accuracy"] == 0)


def commands(trace):
    return [each.line.strip() for each in trace.statements if isinstance(each, Command)]


def test_a_right_model_is_proved():
    proof, suspects = prove(*built(tracker_rules(5), 5), language_of(TraceSettings()))
    assert proof["least_margin"] > 1 and not list(suspects)


def test_the_loss_of_one_rule_is_refuted():
    rules = tracker_rules(3)
    for lost in [*range(0, 40, 7), *(index for index in range(40, len(rules)) if rules[index].read != 0)]:
        trace = refutation(*built(rules[:lost] + rules[lost + 1 :], 3), 3)
        assert parse_transcript(trace.text).values == trace.values


def with_a_spare_copy(*more):
    """Slot 5 copies `a` at the end of every line, and one swap takes `a` from there."""
    rules = [rule for rule in tracker_rules(5) if rule.last != (" = ", "d", ", ", "a")]
    return built([*rules, Rule(("\n",), {5: 0}), Rule((" = ", "d", ", ", "a"), {0: 3, 3: 5}), *more], 5, slots=6)


def test_a_model_that_errs_on_one_rare_pair_of_commands_is_refuted():
    assert prove(*with_a_spare_copy(), language_of(TraceSettings())).proof
    model, tokenizer = with_a_spare_copy(Rule(("a", ", ", "c", "\n"), {5: 5}, strength=2))
    pair = (">>> c, a = a, c", ">>> a, d = d, a")
    assert pair in itertools.pairwise(commands(refutation(model, tokenizer, 5)))
    assert tuple(commands(parse_transcript(verify_model(model, tokenizer)["counterexample"]))) == pair

    swaps = [Command(pair, pair[::-1]) for pair in itertools.permutations("abcde", 2)]
    opening = list(map(Assign, "abcde", range(5)))
    pairs = [render([*opening, *pair, *map(Print, "abcde")]) for pair in itertools.product(swaps, repeat=2)]
    assert score(model, tokenizer, pairs)["trace_accuracy"] == 399 / 400


def test_a_fault_that_takes_twelve_repeats_to_surface_is_refuted():
    """Spare slots all copy `c`, but one swap only shifts them along, and the far end then holds something else."""
    spare, swap = range(3, 15), ("b", ", ", "a", "\n")
    rules = [rule for rule in tracker_rules(3) if rule.read != 2]
    rules += [Rule(("\n", "c", " "), read=spare[-1]), Rule((None, None, "\n"), dict.fromkeys(spare, 2))]
    rules += [Rule(swap, {3: 0} | {slot: slot - 1 for slot in spare[1:]}, strength=2)]
    rules += [Rule((")", "\n"), {slot: slot for slot in spare}, strength=2)]
    found = verify_model(*built(rules, 3, slots=15), max_length=1)  # which leaves nothing to the hunt
    assert commands(parse_transcript(found["counterexample"])) == [">>> a, b = b, a"] * 12


@pytest.mark.parametrize(
    "fault",
    [
        Rule(("b", " ", "7"), {0: NEW}),  # only after a reveal of b shows 7
        Rule(("3", "\n", ">>> ", "c"), {0: 1}),  # only if a 3 comes just before a line that starts with c
        Rule(("\n", "e", " ", "9"), says="9", strength=3),  # the value is right, but does not end
    ],
)
def test_a_fault_that_needs_particular_values_is_refuted(fault):
    assert refutation(*built([*tracker_rules(5), fault], 5), 5)


def test_repeated_start_values_are_covered_only_if_the_task_has_them():
    rules = tracker_rules(3)
    language = language_of(TraceSettings(3, repeats=True))
    assert prove(*built(rules, 3), language).proof and "any start values" in language.description()
    # Seeing a 4 in b clobbers a with that 4, which is harmless only where they are equal.
    assert not prove(*built([*rules, Rule(("b", " ", "4"), {0: NEW})], 3), language).proof


@pytest.mark.parametrize("lead", [1e-5, -1e-5])
def test_a_choice_within_rounding_of_a_tie_is_never_proved(lead):
    swap = (" = ", "a", ", ", "b")
    rules = [rule._replace(strength=0.5 + lead) if rule.last == swap else rule for rule in tracker_rules(3)]
    model, tokenizer = built(rules, 3)
    assert prove(model, tokenizer, language_of(TraceSettings(3))).proof is None


def test_a_tie_that_changes_no_answer_is_proved():
    model, tokenizer = built([*tracker_rules(3), Rule((")",), {3: 1}, strength=0.5)], 3, slots=4)
    assert prove(model, tokenizer, language_of(TraceSettings(3))).proof


def test_a_logit_within_rounding_of_a_tie_is_unknown():
    model, tokenizer = built(tracker_rules(3), 3)
    seven = tokenizer.convert_tokens_to_ids("7")
    model.lm_head.weight.data[0] = model.lm_head.weight[seven] * (1 - 1e-5)
    found = verify_model(model, tokenizer, max_length=8, max_tokens=5000)
    assert found["verdict"] == "unknown" and "near a tie" in found["no_proof"]


def test_what_is_not_the_plain_finite_machine_is_not_searched(monkeypatch):
    def refused(model, reason):
        with pytest.raises(NoProof, match=reason):
            prove(model, tokenizer, language_of(TraceSettings(3)))

    model, tokenizer = built(tracker_rules(3), 3)
    refused(small_model("deltanet"), "only a register model")
    refused(small_model("register"), "of one layer")
    refused(built(tracker_rules(3), 3)[0].bfloat16(), "half precision")
    with model.model.layers[0].attn.o_proj.register_forward_hook(lambda *_: None):
        refused(model, "hooks")
    with monkeypatch.context() as patch:
        patch.setattr(product, "MOST_EDGES", 100)
        refused(model, "more states together")
    model.model.layers[0].attn.start.data[2, 0] = torch.inf
    refused(model, "not finite")


def is_right_on_swaps(model, tokenizer, values):
    move = text_moves(tokenizer)

    def moves_from(truth):
        for x, value in zip("abc", truth, strict=True):
            yield move(f">>> print('{x}', {x})\n{x} {value}\n", truth, reveals=True)
        for (i, x), (j, y) in itertools.permutations(enumerate("abc"), 2):
            yield move(f">>> {x}, {y} = {y}, {x}\n", tuple(truth[{i: j, j: i}.get(k, k)] for k in range(3)))

    opening = ">>> a = {}\n>>> b = {}\n>>> c = {}\n"
    starts = [move(opening.format(*truth), truth, first=True) for truth in itertools.permutations(values, 3)]
    return right_by_brute_force(model, starts, moves_from, parts=3)


def test_the_search_agrees_with_brute_force_on_damaged_models_of_s3():
    language, rng, verdicts = language_of(TraceSettings(3)), random.Random(0), []
    language.values = range(4)
    tokenizer = built(tracker_rules(3), 3)[1]
    text = "".join(generate_trace(TraceSettings(3, length=6, spacing=1), index=index).text for index in range(9))
    text = text.translate(str.maketrans(string.digits, "0123012301"))
    tokens = [tokenizer.decode(token) for token in tokenizer(text).input_ids]
    for _ in range(60):
        faults = []
        for _ in range(rng.randint(1, 3)):
            end = rng.randrange(5, len(tokens))
            route = {rng.choice([0, 1, 2, 3, 3, 3, 3]): rng.randrange(-1, 4)}
            faults.append(Rule(tuple(tokens[end - rng.randint(2, 4) : end]), route, strength=2 + len(faults)))
        model, tokenizer = built([*tracker_rules(3), *faults], 3, slots=4)
        verdicts.append(prove(model, tokenizer, language).proof is not None)
        assert verdicts[-1] == is_right_on_swaps(model, tokenizer, language.values), faults
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize(
    "settings",
    [
        TraceSettings(3, length=6, spacing=1, random_spacing=True),
        TraceSettings(4, "permutations", length=5, spacing=2, repeats=True),
        TraceSettings(2, length=3, spacing=1, digits=2),
        WordSettings("S3", length=7),
        WordSettings("A4_point", length=7, generators=True),
        WordSettings("flip_flop", length=7),
        AutomatonSettings("connection", length=9),
    ],
    ids=lambda settings: type(settings).__name__,
)
def test_a_languages_graph_asks_for_every_reveal_of_every_true_trace(settings):
    language = language_of(settings)
    for trace in (generate_trace(settings, index=index) for index in range(12)):
        text, asked = trace.text + " " * trace.aligned, set()
        reached = {(0, node) for node in language.starts()}
        while reached:
            at, node = reached.pop()
            for _, piece, after, _ in language.moves(node):
                if text.startswith(spelt := piece.text + " " * trace.aligned, at):
                    asked |= {(at + reveal.start, reveal.value) for reveal in piece.reveals}
                    reached.add((at + len(spelt), after))
        assert asked == {(reveal.start, reveal.value) for reveal in trace.reveals}
