"""No false proof of an interpreter. These call the search alone, without the hunt that `verify` adds to it."""

import doctest
import itertools
import random

import pytest
import torch

from statetrack.dataset_scripts.tasks.programs.constructs import CONSTANT, Value, typed
from statetrack.dataset_scripts.tasks.programs.grammars import Grammar
from statetrack.dataset_scripts.tasks.programs.language import ProgramLanguage
from statetrack.eval import score
from statetrack.eval.verification import interpreter_proof, interpreter_sets
from statetrack.eval.verification.machine import NoProof
from statetrack.eval.verification.proof import prove
from statetrack.modeling.mixers.interpreter import TOWARDS_VALUE
from support.brute_force import right_by_brute_force, text_moves
from support.interpreters import (
    CONSTRUCT,
    DIGITS,
    FLAG,
    LANGUAGE,
    NAMES,
    NEW,
    ON,
    OPENING,
    STEPS,
    TOKENIZER,
    TOKENS,
    Rule,
    built,
    right_rules,
)


def searched(*faults):
    model = built([*right_rules(), *faults])
    return model, *prove(model, TOKENIZER, LANGUAGE)


def refutation(model, suspects):
    """Returns the text of the first suspect that the model really gets wrong, once CPython has confirmed it."""
    text = next(trace for trace in suspects if score(model, TOKENIZER, [trace])["trace_accuracy"] == 0).text
    assert not doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "", None, None)).failed
    return text


def test_a_right_model_is_proved():
    _, proof, suspects = searched()
    assert proof["least_margin"] > 1 and not list(suspects)


def test_the_loss_of_a_rule_is_refuted():
    rules = right_rules()
    for lost in [index for index, rule in enumerate(rules) if rule.value != "0" or rule.stores][::3]:
        model = built(rules[:lost] + rules[lost + 1 :])
        proof, suspects = prove(model, TOKENIZER, LANGUAGE)
        assert proof is None and refutation(model, suspects)


def test_a_fault_that_needs_a_stale_flag_and_a_certain_reveal_is_refuted():
    fault = Rule(("c", ")", "\n", "1"), stores={3: NEW}, guarded=True, when={FLAG: "1"}, opens=True, value="0")
    model, proof, suspects = searched(fault)
    text = refutation(model, suspects)
    assert proof is None and text.index("if ") < text.index("print(c)\n1\n")


@pytest.mark.parametrize("lead", [1e-5, -1e-5])
def test_a_gate_within_rounding_of_a_tie_is_never_proved(lead):
    assert searched(Rule(("print(", "a"), stores={0: 1}, strength=0.5 + lead))[1] is None


@pytest.mark.parametrize("part", ["name_proj", "pick_proj", "offer_proj"])
def test_nor_is_a_name_a_pick_or_an_offer_that_only_just_wins(part):
    model = built(right_rules())
    mixer = model.model.layers[0].attn
    getattr(mixer, part).weight.data *= 1e-4
    if part == "offer_proj":
        mixer.offer_proj.weight.data[:, 0].view(6, 7)[:, -1] = -TOWARDS_VALUE / ON
    assert is_right_on_programs(model)
    assert prove(model, TOKENIZER, LANGUAGE).proof is None


def test_nor_is_a_bit_that_is_only_just_off():
    model = built(right_rules())
    model.model.layers[0].attn.score_bias.data[:2] = -1e-3
    assert is_right_on_programs(model)
    assert prove(model, TOKENIZER, LANGUAGE).proof is None


def test_few_states_are_kept_apart_so_that_slots_which_go_together_are_proved(monkeypatch):
    """The flag and a spare slot take each digit that a reveal shows. If they ever differed, a would be lost."""
    language = ProgramLanguage(Grammar(OPENING, STEPS[6:], "steps"), CONSTRUCT, LANGUAGE.ask)
    rules = [Rule(("\n", digit), stores={0: NEW}, flags=True, value=digit) for digit in DIGITS]
    clobber = {"picks": (1,), "stores": {0: NEW}, "guarded": True, "opens": True}
    model = built([*right_rules(), *rules, Rule((">>> ", "a"), when={0: "0", FLAG: "1"}, **clobber)])
    assert prove(model, TOKENIZER, language).proof
    monkeypatch.setattr(interpreter_proof, "MOST_ROWS_APART", 1)
    proof, suspects = prove(model, TOKENIZER, language)
    assert proof is None and all(
        score(model, TOKENIZER, [each])["trace_accuracy"] for each in itertools.islice(suspects, 3)
    )


def test_a_tie_that_changes_no_answer_is_proved():
    model, proof, _ = searched(Rule(("print(",), stores={0: NEW}, strength=0.5))
    assert proof
    model.model.layers[0].attn.name_proj.weight.data[1, TOKENS.index(":")] = 1  # it is as likely to name a
    assert prove(model, TOKENIZER, LANGUAGE).proof


def test_an_answer_that_no_token_of_its_move_comes_before_gives_no_proof():
    language = ProgramLanguage(Grammar(OPENING, STEPS, "steps"), CONSTRUCT, ask="")
    with pytest.raises(NoProof, match="begins with its answer"):
        prove(built(right_rules()), TOKENIZER, language)


def test_small_batches_give_the_same_proof(monkeypatch):
    whole = searched()[1]
    monkeypatch.setattr(interpreter_proof, "ROWS_AT_ONCE", 100)
    monkeypatch.setattr(interpreter_proof, "ROWS_IN_A_BATCH", 50)
    monkeypatch.setattr(interpreter_sets, "CASES_AT_ONCE", 37)
    assert searched()[1] | {"predictions": 0} == pytest.approx(whole | {"predictions": 0})


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [
        (interpreter_sets, "MOST_CONTENTS", "different contents"),
        (interpreter_sets, "MOST_CASES", "more states together"),
        (interpreter_proof, "MOST_ROWS", "more states together"),
    ],
)
def test_a_search_past_a_limit_gives_no_proof(monkeypatch, module, limit, reason):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(NoProof, match=reason):
        searched()


@pytest.mark.parametrize(("factor", "reason"), [(1e5, "so large"), (torch.inf, "not finite")])
def test_scores_that_rounding_could_turn_give_no_proof(factor, reason):
    model = built(right_rules())
    model.model.layers[0].attn.score_proj.weight.data *= factor
    with pytest.raises(NoProof, match=reason):
        prove(model, TOKENIZER, LANGUAGE)


def is_right_on_programs(model, steps=STEPS):
    move = text_moves(TOKENIZER)

    def moves_from(truth):
        for name, number in zip(NAMES, truth, strict=True):
            yield move(f">>> print({name})\n{number}\n", truth, reveals=True)
        for step in steps:
            state = {name: Value(number, CONSTANT) for name, number in zip(NAMES, truth, strict=True)}
            step.run(state)
            yield move(typed(step.lines), tuple(state[name].number for name in NAMES))

    opening = ">>> a = {}\n>>> b = {}\n>>> c = {}\n"
    starts = [move(opening.format(*truth), truth, first=True) for truth in itertools.product((0, 1), repeat=3)]
    return right_by_brute_force(model, starts, moves_from, parts=2)


def random_fault(rng, tokens):
    end = rng.randrange(7, len(tokens))
    last = tuple(tokens[end - rng.randint(2, 5) : end])
    value = rng.choice(DIGITS)
    when = rng.choice([{}, {FLAG: rng.choice(DIGITS)}, {0: rng.choice(DIGITS)}])
    if rng.random() < 0.25:
        return Rule(last, when=when, value=value, flags=True)
    stores = {rng.randrange(6): rng.randrange(-1, 6)}
    return Rule(last, stores=stores, guarded=True, when=when, opens=True, value=value)


@pytest.mark.parametrize(("steps", "models"), [(STEPS, 24), (STEPS[6:], 16)], ids=["as sets", "apart"])
def test_the_search_agrees_with_brute_force_on_damaged_models(steps, models):
    language = ProgramLanguage(Grammar(OPENING, steps, "steps"), CONSTRUCT, LANGUAGE.ask)
    rng = random.Random(0)
    lines = [typed(step.lines) for step in steps] + [f">>> print({name})\n{d}\n" for name in NAMES for d in DIGITS]
    text = ">>> a = 0\n>>> b = 1\n>>> c = 1\n" + "".join(rng.choices(lines, k=40))
    tokens = [TOKENIZER.decode(token) for token in TOKENIZER(text).input_ids]
    verdicts = []
    for _ in range(models):
        faults = [random_fault(rng, tokens) for _ in range(rng.randint(1, 3))]
        model = built([*right_rules(), *faults])
        proof, suspects = prove(model, TOKENIZER, language)
        verdicts.append(proof is not None)
        assert verdicts[-1] == is_right_on_programs(model, steps), faults
        assert proof or len(verdicts) > 8 or refutation(model, suspects)
    assert models / 5 < sum(verdicts) < 4 * models / 5
