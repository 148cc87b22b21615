"""No false proof on a user's automaton."""

import itertools
import random

from statetrack.dataset_scripts import AutomatonSettings
from statetrack.dataset_scripts.task import task_of
from statetrack.eval import verify_model
from statetrack.eval.verification.proof import prove
from support.automata import automaton_of, follow, random_fields
from support.brute_force import Move, right_by_brute_force
from support.registers import TOKENS, Rule, built

STATES = ["q0", "q1", "q2"]
SETS = [set(each) for size in range(4) for each in itertools.combinations(STATES, size)]


def register_for(fields, faults=()):
    """Each slot stands for a set of states, and holds 1 while the automaton is in it, and otherwise 0."""
    answering = SETS.index({state for state in STATES if fields["outputs"][state] == "1"})
    rules = []
    for symbol in "ab":
        before = [{q for q in STATES if fields["transitions"][q].get(symbol) in each} for each in SETS]
        rules.append(Rule((symbol,), dict(enumerate(map(SETS.index, before))), read=answering))
    model, tokenizer = built([*rules, *faults], 3, slots=len(SETS))
    for slot, each in enumerate(SETS):
        model.model.layers[0].attn.start.data[slot, TOKENS.index("01"["q0" in each])] = 5
    settings = AutomatonSettings(automaton_of(fields))
    model.config.trained_on = task_of(settings).trained_on(settings).record()
    return model, tokenizer, task_of(settings).language(settings)


def is_right_on_words(model, tokenizer, fields):
    number = tokenizer.convert_tokens_to_ids

    def moves_from(truth):
        for symbol in "ab":
            if end := follow(fields, truth, symbol):
                state, answer = end
                yield Move([number(symbol)], state, {0: number(answer)})

    return right_by_brute_force(model, [Move([tokenizer.bos_token_id], "q0", {})], moves_from, parts=3)


def test_the_search_agrees_with_brute_force_on_damaged_models_of_random_automata():
    rng = random.Random(0)
    verdicts = []
    for _ in range(60):
        fields = random_fields(rng, 3, missing=rng.choice([0, 0.2]))
        fields["outputs"] = dict(zip(STATES, rng.sample("011", 3), strict=True))
        fault = Rule(tuple(rng.choices("ab", k=rng.randint(2, 4))), {rng.randrange(8): rng.randrange(8)}, strength=2)
        model, tokenizer, language = register_for(fields, [fault])
        verdicts.append(prove(model, tokenizer, language).proof is not None)
        assert verdicts[-1] == is_right_on_words(model, tokenizer, fields), (fields, fault)
    assert 8 < sum(verdicts) < 52


def test_a_fault_inside_a_sink_is_refuted_and_one_on_a_missing_transition_is_not():
    rows = {"q0": {"a": "q1", "b": "q2"}, "q1": {"a": "q0"}, "q2": {"a": "q2", "b": "q2"}}
    fields = {"start": "q0", "transitions": rows, "outputs": {"q0": "0", "q1": "1", "q2": "0"}}
    never = Rule(("<bos>", "a", "b"), says="1", strength=2)
    found = verify_model(*register_for(fields, [never])[:2], max_length=4)
    assert (found["verdict"], found["traces"]) == ("proved", "every word of the automaton test, of any length")

    found = verify_model(*register_for(fields, [Rule(tuple("baab"), says="1", strength=2)])[:2], max_length=1)
    assert (found["verdict"], found["counterexample"]) == ("refuted", "b a a b")
