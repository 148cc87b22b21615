"""No false proof on a user's automaton."""

import itertools
import random

import torch

from statetrack.dataset_scripts import AutomatonSettings
from statetrack.dataset_scripts.task import task_of
from statetrack.eval import verify_model
from statetrack.eval.verification.proof import prove
from statetrack.modeling import start_cache
from support.automata import automaton_of, follow, random_fields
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


@torch.no_grad()
def right_by_brute_force(model, tokenizer, fields):
    """Visits every pair of the model's whole state and the file's, through the ordinary forward pass."""

    def run(tokens, states):
        cache = states and start_cache(model, {0: tuple(map(torch.stack, zip(*states, strict=True)))})
        output = model(torch.tensor(tokenizer.convert_tokens_to_ids(tokens))[:, None], cache=cache, use_cache=True)
        parts = [output.cache.get_recurrent_state(0, part) for part in range(3)]
        return tokenizer.convert_ids_to_tokens(output.logits[:, 0].argmax(-1)), list(zip(*parts, strict=True))

    seen = set()
    reached = [("q0", run([tokenizer.bos_token], None)[1][0])]
    while True:
        keyed = {(truth, *(part.round().int().numpy().tobytes() for part in state)): state for truth, state in reached}
        new = [(key[0], symbol, state) for key, state in keyed.items() if key not in seen for symbol in "ab"]
        seen |= keyed.keys()
        moves = [(end, symbol, state) for truth, symbol, state in new if (end := follow(fields, truth, symbol))]
        if not moves:
            return True
        ends, symbols, states = zip(*moves, strict=True)
        said, after = run(list(symbols), states)
        if said != [answer for _, answer in ends]:
            return False
        reached = [(truth, state) for (truth, _), state in zip(ends, after, strict=True)]


def test_the_search_agrees_with_brute_force_on_damaged_models_of_random_automata():
    rng = random.Random(0)
    verdicts = []
    for _ in range(60):
        fields = random_fields(rng, 3, missing=rng.choice([0, 0.2]))
        fields["outputs"] = dict(zip(STATES, rng.sample("011", 3), strict=True))
        fault = Rule(tuple(rng.choices("ab", k=rng.randint(2, 4))), {rng.randrange(8): rng.randrange(8)}, strength=2)
        model, tokenizer, language = register_for(fields, [fault])
        verdicts.append(prove(model, tokenizer, language).proof is not None)
        assert verdicts[-1] == right_by_brute_force(model, tokenizer, fields), (fields, fault)
    assert 8 < sum(verdicts) < 52


def test_a_fault_inside_a_sink_is_refuted_and_one_on_a_missing_transition_is_not():
    rows = {"q0": {"a": "q1", "b": "q2"}, "q1": {"a": "q0"}, "q2": {"a": "q2", "b": "q2"}}
    fields = {"start": "q0", "transitions": rows, "outputs": {"q0": "0", "q1": "1", "q2": "0"}}
    never = Rule(("<bos>", "a", "b"), says="1", strength=2)
    found = verify_model(*register_for(fields, [never])[:2], max_length=4)
    assert (found["verdict"], found["traces"]) == ("proved", "every word of the automaton test, of any length")

    found = verify_model(*register_for(fields, [Rule(tuple("baab"), says="1", strength=2)])[:2], max_length=1)
    assert (found["verdict"], found["counterexample"]) == ("refuted", "b a a b")
