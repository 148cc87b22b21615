"""Interpreters whose weights are set by hand, for a small language, so that a test knows what is wrong with one."""

import itertools
from typing import NamedTuple

import torch

from statetrack.dataset_scripts import build_tokenizer
from statetrack.dataset_scripts.tasks.programs import constructs
from statetrack.dataset_scripts.tasks.programs.grammars import Grammar
from statetrack.dataset_scripts.tasks.programs.language import ProgramLanguage
from statetrack.modeling import InterpreterConfig, InterpreterForCausalLM
from statetrack.modeling.mixers.interpreter import GAIN

NAMES, DIGITS = "abc", "01"
SYNTAX = [">>> ", " = ", ", ", "\n", "if ", " < ", ":", "...     ", "... else:", "...", "print(", ")"]
TOKENS = ["<bos>", *SYNTAX, " = (", " + ", ") % ", "2", *NAMES, *DIGITS]
TOKENIZER = build_tokenizer("code")
WIDTH, WINDOW, ON = 32, 6, 20.0
NEW = -1  # as a source, the new value
FLAG = 2  # as an operand

PLACES = constructs.FIVE[:3]
OPENING = [[constructs.setting(place, digit) for digit in (0, 1)] for place in PLACES]
BRANCHES = [constructs.branching(x, y, x, z, y) for x, y, z in itertools.permutations(PLACES)]
STEPS = [*BRANCHES, *(constructs.counting(place, "+", 1, 2) for place in PLACES)]
CONSTRUCT = constructs.Construct([], [], PLACES, value_count=2, from_zero=True)
LANGUAGE = ProgramLanguage(Grammar(OPENING, STEPS, "steps"), CONSTRUCT, ">>> print({})\n")


class Rule(NamedTuple):
    """What the model does when its last tokens are these. None matches any token, and a lag of 0 is the last."""

    last: tuple
    picks: tuple = ()  # the lag of each operand
    stores: dict = {}  # noqa: RUF012  (by lag, the lag of its source)
    guarded: bool = False  # its stores wait for a rule that opens them
    when: dict = {}  # noqa: RUF012  (by operand, the digit that it must hold for what follows)
    opens: bool = False
    value: str | None = None
    flags: bool = False
    says: str | None = None
    strength: float = 1.0  # of its gates. They are shut below 0.5


def right_rules():
    rules = [Rule((" = ", digit), stores={2: NEW}, value=digit) for digit in DIGITS]
    rules += [Rule(("\n", digit), says="\n") for digit in DIGITS]
    rules += [Rule((")", "\n"), picks=(2,), when={0: digit}, says=digit) for digit in DIGITS]
    rules += [Rule((" + ", "1"), picks=(2,), stores={2: NEW})]
    rules += [Rule((" + ", "1"), when={0: old}, value=new) for old, new in ("01", "10")]
    rules += [Rule((" < ", None), picks=(2, 0), flags=True)]
    rules += [Rule((" < ", None), when={0: x, 1: y}, value=str(int(x < y))) for x in DIGITS for y in DIGITS]
    for before, digit in ((":", "1"), ("... else:", "0")):
        arm = (before, "\n", "...     ", None, ", ", None)
        rules.append(Rule(arm, stores={0: 2, 2: 0}, guarded=True, when={FLAG: digit}, opens=True))
    return rules


@torch.no_grad()
def built(rules):
    """Embeddings are one-hot. Each rule is one unit of f and one of g, and the first unit of f is always on."""
    rules = [Rule((None,)), *rules]
    sizes = {"hidden_size": WIDTH, "slot_size": len(DIGITS), "controller_size": len(rules), "state_size": 4}
    config = InterpreterConfig(vocab_size=len(TOKENIZER), num_hidden_layers=1, conv_size=WINDOW, **sizes)
    model = InterpreterForCausalLM(config).eval()
    for name, weight in model.named_parameters():
        weight.fill_("norm" in name)
    mixer = model.model.layers[0].attn
    for place, token in enumerate(TOKENS):
        number = TOKENIZER(token, add_special_tokens=False).input_ids[0] if place else TOKENIZER.bos_token_id
        model.model.embeddings.weight[number, place] = model.lm_head.weight[number, place] = 1
        mixer.name_proj.weight[NAMES.find(token) + 1, place] = 1
    mixer.score_bias.fill_(-0.5 * ON)
    mixer.pick_proj.weight[:, 0].view(2, WINDOW)[:, -1] = 0.1  # so that no pick is a tie
    for unit, rule in enumerate(rules):
        _set_window(mixer, unit, rule)
        _set_case(mixer, unit, rule)
    return model


def _set_window(mixer, unit, rule):
    matches = mixer.in_proj.weight[unit].view(WINDOW, WIDTH)
    wanted = {at: token for at, token in enumerate(rule.last, WINDOW - len(rule.last)) if token is not None}
    for at, token in wanted.items():
        matches[at, TOKENS.index(token)] = 1
    matches[-1] -= len(wanted) - 0.5
    matches *= 2 * ON * (WINDOW / WIDTH) ** 0.5
    for operand, lag in enumerate(rule.picks):
        mixer.pick_proj.weight[:, unit].view(2, WINDOW)[operand, -1 - lag] = 1
    for lag, source in rule.stores.items():
        mixer.offer_proj.weight[:, unit].view(WINDOW, WINDOW + 1)[-1 - lag, -2 - source] = 1
        mixer.score_proj.weight[-2 - lag, unit] = 0.4 if rule.guarded else rule.strength


def _set_case(mixer, unit, rule):
    mixer.u_proj.weight[unit, unit] += 4
    mixer.u_proj.weight[unit, 0] -= 3 + 2 * len(rule.when)
    for operand, digit in rule.when.items():
        mixer.operand_proj.weight[unit].view(3, -1)[operand, int(digit)] = 2 * ON / GAIN
    if rule.value:
        mixer.result_proj.weight[int(rule.value), unit] = 1
    mixer.result_proj.weight[-2:, unit] = torch.tensor([0.2 * rule.opens, rule.flags])
    if rule.says:
        mixer.o_proj.weight[TOKENS.index(rule.says), unit] = 1
