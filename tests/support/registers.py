"""Register models whose weights are set by hand, so that a test knows exactly what is wrong with one."""

import itertools
import string
from typing import NamedTuple

import torch

from statetrack.dataset_scripts import TraceSettings, build_tokenizer
from statetrack.dataset_scripts.task import task_of
from statetrack.modeling import RegisterConfig, RegisterForCausalLM

TOKENS = ["<bos>", ">>> ", " = ", ", ", "\n", "print('", "', ", ")", " ", *"abcde", *string.digits]
TOKENIZER = build_tokenizer()
WIDTH, WINDOW, ON = 32, 4, 20.0
NEW = -1  # the source that is the written value


class Rule(NamedTuple):
    """What the model does when its last tokens are these. None matches any token."""

    last: tuple
    routes: dict = {}  # noqa: RUF012
    read: int | None = None
    writes: str | None = None
    says: str | None = None
    strength: float = 1.0  # of its choices. Staying put has 0.5


def tracker_rules(n):
    """Variable i lives in slot i."""
    names = dict(enumerate("abcde"[:n]))
    rules = [Rule((digit,), writes=digit, says="\n") for digit in string.digits]
    rules += [Rule((name, " = ", digit), {i: NEW}) for i, name in names.items() for digit in string.digits]
    rules += [Rule((" = ", names[i], ", ", names[j]), {i: j, j: i}) for i, j in itertools.permutations(names, 2)]
    rules.append(Rule((None,), read=0, strength=0.1))  # so that no read is a tie
    return rules + [Rule(("\n", name, " "), read=i) for i, name in names.items()]


@torch.no_grad()
def built(rules, n, slots=None):
    """Returns the model and its tokenizer. Embeddings are one-hot, and each rule is one unit of the controller."""
    tokenizer, slots = TOKENIZER, slots or n
    sizes = {"hidden_size": WIDTH, "slot_size": WIDTH, "controller_size": len(rules), "state_size": slots}
    model = RegisterForCausalLM(RegisterConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)).eval()
    settings = TraceSettings(n)
    model.config.trained_on = task_of(settings).trained_on(settings).record()
    for name, weight in model.named_parameters():
        weight.fill_("norm" in name)
    for place, token in enumerate(TOKENS):
        number = tokenizer(token, add_special_tokens=False).input_ids[0] if place else tokenizer.bos_token_id
        model.model.embeddings.weight[number, place] = model.lm_head.weight[number, place] = 1

    mixer = model.model.layers[0].attn
    mixer.route_bias.copy_(0.5 * ON * torch.eye(slots, slots + 1))
    mixer.o_proj.weight.copy_(torch.eye(WIDTH))
    for unit, rule in enumerate(rules):
        matches = mixer.in_proj.weight[unit].view(WINDOW, WIDTH)
        wanted = {lag: token for lag, token in enumerate(rule.last, WINDOW - len(rule.last)) if token is not None}
        for lag, token in wanted.items():
            matches[lag, TOKENS.index(token)] = 1
        matches[-1] -= len(wanted) - 0.5
        matches *= 2 * ON / WIDTH**0.5
        for slot, source in rule.routes.items():
            mixer.route_proj.weight[:, unit].view(slots, slots + 1)[slot, source] = rule.strength
        if rule.read is not None:
            mixer.read_proj.weight[rule.read, unit] = rule.strength
        if rule.writes:
            mixer.v_proj.weight[TOKENS.index(rule.writes), unit] = 1
        if rule.says:
            mixer.skip_proj.weight[TOKENS.index(rule.says), unit] = 5 * rule.strength
    return model, tokenizer
