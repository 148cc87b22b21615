import itertools
import json
from html.parser import HTMLParser

import pytest
import torch
from matplotlib.figure import Figure
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace, parse_transcript
from statetrack.errors import InputError
from statetrack.eval import inspect_model, load_model, score
from statetrack.eval.inspection.figures import flow_figure
from statetrack.eval.inspection.keys import SwapLine, key_geometry
from statetrack.eval.inspection.probes import Head, ablated, delta_steps, heads, state_norms
from statetrack.modeling.architectures import BUILT_IN
from statetrack.train import load_recipe, train
from support.paths import ROOT

TOKENIZER = build_tokenizer()
IDS = TOKENIZER(generate_trace(TraceSettings(length=2)).text).input_ids
QUICK = {"lengths": [2, 4], "ablation_length": 2, "traces": 3}


def tiny(name, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(f"statetrack_{name}", vocab_size=len(TOKENIZER), hidden_size=16, **settings)
    return AutoModelForCausalLM.from_config(config).eval()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_exact_swap_keys_span_one_dimension_less_than_the_variables():
    pairs = list(itertools.permutations(range(5), 2))
    keys, beta = torch.zeros(20, 3, 1, 8), torch.zeros(20, 3, 1)
    keys[..., 7], beta[:, 0], beta[:, 1] = 1, 1, 2  # a distraction: a step that is the same in every swap
    for line, (i, j) in zip(keys, pairs, strict=True):
        line[1, 0] = (torch.eye(8)[i] - torch.eye(8)[j]) / 2**0.5
    swaps = ["abcde"[min(pair)] + "abcde"[max(pair)] for pair in pairs]
    found = key_geometry(list(map(SwapLine, swaps, beta, keys)))
    assert (found["token"], found["beta"], found["beta_in_line"], found["dimensions"]) == (1, 2, 3, 4)
    offset = key_geometry(list(map(SwapLine, swaps, beta, (keys + torch.eye(8)[6]) / 2**0.5)))
    assert (offset["dimensions"], offset["centred_dimensions"]) == (5, 4)
    assert found["angles_sharing"] == pytest.approx([60, 60]) and found["angles_disjoint"] == pytest.approx([90, 90])


def test_the_steps_are_those_that_the_kernel_gets(monkeypatch):
    from statetrack.modeling.mixers import deltanet

    calls, real = [], deltanet.delta_rule
    monkeypatch.setattr(deltanet, "delta_rule", lambda *a, **k: calls.append((a[1], k["beta"])) or real(*a, **k))
    steps = delta_steps(tiny("deltaproduct", num_heads=2), IDS)[Head(1, 1)]
    keys, beta = calls[1]
    torch.testing.assert_close(steps.keys.flatten(0, 1), keys[0, :, 1])
    torch.testing.assert_close(steps.beta.flatten(), beta[0, :, 1])


def test_an_ablated_head_is_one_whose_output_weights_are_zero():
    model, ids = tiny("deltanet", num_heads=2), torch.tensor([IDS])
    whole = model(ids).logits
    with ablated(model, [Head(1, 0)]):
        without = model(ids).logits
    assert torch.equal(model(ids).logits, whole) and not torch.allclose(without, whole)
    model.model.layers[1].attn.o_proj.weight.data[:, :8] = 0
    torch.testing.assert_close(model(ids).logits, without)


def test_state_norms_are_those_of_the_cache(monkeypatch):
    monkeypatch.setattr("statetrack.eval.inspection.probes.TOKENS_AT_ONCE", 7)
    model = tiny("deltanet", num_heads=2)
    state = model(torch.tensor([IDS]), use_cache=True).cache.get_recurrent_state(1, 0)
    assert state_norms(model, IDS)[Head(1, 1)] == pytest.approx(state[0, 1].norm().item(), rel=1e-4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_architecture_has_heads_to_ablate_and_a_state_unless_it_attends(name):
    model, ids = tiny(name), torch.tensor([IDS])
    with ablated(model, heads(model)[-1:]):
        without = model(ids).logits
    assert without.isfinite().all() and {head.layer for head in heads(model)} == {0, 1}
    assert bool(state_norms(model, IDS)) == (name != "transformer")


@pytest.mark.parametrize("name", ["lstm", "hybrid", "gpt2"])
def test_the_parts_that_apply_are_shown(tmp_path, name):
    stock = AutoConfig.for_model("gpt2", vocab_size=len(TOKENIZER), n_embd=8, n_head=1, n_layer=1, n_positions=256)
    model = AutoModelForCausalLM.from_config(stock) if name == "gpt2" else tiny(name)
    found = inspect_model(model, TOKENIZER, tmp_path / "a.html", **QUICK | {"lengths": [2, 64]})
    assert (bool(found["keys"]), bool(found["ablation"])) == (name == "hybrid", name != "gpt2")
    assert [row["length"] for row in found["by_length"]] == ([2] if name == "gpt2" else [2, 64])
    assert ("β at each token" in Page(tmp_path / "a.html").text) == (name == "hybrid")


@pytest.mark.parametrize("task", [{"task": "word_problem"}, {"task": "pfsa", "automaton": 0}, {"task": "pfsa"}])
def test_models_of_the_other_tasks(tmp_path, cli, task):
    train(load_recipe(**task, model_type="deltanet", max_train_steps=1, validation_traces=1, test_lengths=[]), tmp_path)
    command = "inspect", tmp_path, "--output_file", tmp_path / "a.html", "--lengths", 2, "--test_traces", 2, "--json"
    if "automaton" in task:
        assert "--automaton must name" in cli(*command).err
        command += "--automaton", 0
    found = cli(*command).json
    assert found["blind"] == ("filter_accuracy" not in found["ablation"]) == (task["task"] != "pfsa")
    assert found["trace"]["reveals"] and bool(found["keys"]) == (task == {"task": "pfsa"})


def test_the_note_on_answers_in_play_is_shown(tmp_path, cli):
    model = tiny("gru")
    model.lm_head.weight.data.zero_()
    model.save_pretrained(tmp_path), TOKENIZER.save_pretrained(tmp_path)
    run = cli("inspect", tmp_path, "--output_file", tmp_path / "a.html", "--lengths", 2, "--test_traces", 2)
    note = "At length 2: Only 0% of the model's answers"
    assert note in run.err and note in Page(tmp_path / "a.html").text


def test_a_users_text_stays_text_and_nothing_is_overwritten(tmp_path):
    value, model = "<script>alert(1)</script>", tiny("deltanet")
    trace = parse_transcript(f">>> a = {value!r}\n>>> print(a)\n{value}\n")
    trace.source = model.name_or_path = '"><img src=x onerror=alert(1)>'
    found = inspect_model(model, TOKENIZER, tmp_path / "a.html", trace, **QUICK)
    page = Page(tmp_path / "a.html")
    assert value in page.text and trace.source in page.text
    assert all(tag != "script" and each.get("src", "data:").startswith("data:") for tag, each in page.tags)
    assert json.loads((tmp_path / "a.json").read_text()) == found
    (tmp_path / "a.html").unlink()
    with pytest.raises(InputError, match=r"a\.json exists"):
        inspect_model(model, TOKENIZER, tmp_path / "a.html", **QUICK)
    inspect_model(model, TOKENIZER, tmp_path / "a.html", overwrite=True, **QUICK)
    (tmp_path / "a.json").write_text('{"text": "a trace of mine"}')
    with pytest.raises(InputError, match="is no inspection"):
        inspect_model(model, TOKENIZER, tmp_path / "a.html", overwrite=True, **QUICK)


def test_the_quickstart_model(quickstart, tmp_path, cli):
    options = "--output_file", tmp_path / "a.html", "--lengths", 16, "--test_traces", 40, "--json"
    found = cli("inspect", quickstart.model, ROOT / "examples/session.txt", *options).json
    assert found["by_length"][0]["reveal_accuracy"] == 1 and min(h["without"] for h in found["ablation"]["heads"]) < 0.6
    for reveal in found["trace"]["reveals"]:
        assert reveal["right"] and found["trace"]["tokens"][reveal["start"]] == reveal["expected"]
    assert "has more; --max_traces 1" in cli("inspect", quickstart.model, quickstart.corpus, *options).err

    model, tokenizer = load_model(quickstart.model)
    trace = generate_trace(TraceSettings(length=2000, spacing=500))
    shown = inspect_model(model, tokenizer, tmp_path / "b.html", trace, **QUICK)["trace"]
    wrong = score(model, tokenizer, [trace], show_wrong=9)["wrong"]
    assert wrong and [each["predicted"] for each in wrong] == [
        r["predicted"] for r in shown["reveals"] if not r["right"]
    ]
    assert shown["tokens_left_out"] > 16_000


@pytest.mark.parametrize(
    ("tokens", "aligned", "labels"),
    [
        (["<s> ", "x ", "y "], True, ["x ", "y "]),
        (["<s>", "a", "\n", "b", "\n", "c"], False, ["a", "b"]),
        (["<s>", "one ", "long ", "line"], False, []),
    ],
)
def test_the_flow_of_values_has_a_label_for_each_line_or_symbol(monkeypatch, tokens, aligned, labels):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes[0].get_xticklabels()))
    flow_figure({"layer": 0, "moves": []}, tokens, aligned)
    assert [label.get_text() for label in drawn] == labels
