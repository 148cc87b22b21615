import itertools
import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from statetrack.dataset_scripts import TraceSettings, generate_trace, parse_transcript
from statetrack.errors import InputError
from statetrack.eval import inspect_model, load_model, verify_model
from statetrack.eval.verification.hunt import Hunter
from statetrack.model_cards.contents import contents
from statetrack.model_cards.verdicts import record_verdict
from statetrack.storage.model_files import verified_files
from statetrack.train import load_recipe, train
from statetrack.train.experiments.grid.study import load_study
from support.paths import ROOT
from support.registers import Rule, built, tracker_rules

BRIEF = {"validation_traces": 4, "test_traces": 4, "test_lengths": [8]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "s5-exact"
    train(load_recipe("s5-exact", **BRIEF), folder)
    return folder


@pytest.fixture
def exact(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "s5-exact")


def saved(folder, rules, n):
    for part in built(rules, n):
        part.save_pretrained(folder)
    return folder


def test_the_recipe_is_proved_and_its_card_says_so(cli, exact):
    card = (exact / "README.md").read_text()
    assert "says **proved**" in card and "Half precision and TF32 are not covered" in card
    run = cli("verify", exact, "--json")
    assert (run.status, run.json["verdict"], run.json["counterexample"]) == (0, "proved", None)
    assert (exact / "README.md").read_text().count("## Verification") == 1
    assert "any number of swaps and reveals" in cli("verify", exact).out


@pytest.mark.parametrize("remote", [False, True])
@torch.no_grad()
def test_the_proved_model_is_right_through_the_ordinary_path(trained, remote):
    model = AutoModelForCausalLM.from_pretrained(trained, trust_remote_code=remote)
    for settings in (TraceSettings(length=2000, spacing=None, period=2), TraceSettings(length=1000, spacing=1)):
        trace = generate_trace(settings)
        encoded = AutoTokenizer.from_pretrained(trained)(trace.text, return_tensors="pt")
        chosen = model(encoded.input_ids).logits[0].argmax(-1)
        places = torch.tensor([encoded.char_to_token(reveal.start) for reveal in trace.reveals])
        assert torch.equal(chosen[places - 1], encoded.input_ids[0, places])


def test_noise_on_the_trained_weights_is_proved_or_refuted_truly(trained):
    verdicts = []
    for size in (0.003, 0.03, 0.1):
        model, tokenizer = load_model(trained)
        weight = model.model.layers[0].attn.in_proj.weight
        weight.data += size * torch.randn_like(weight)
        verdicts.append(verify_model(model, tokenizer)["verdict"])
    assert verdicts[0] == "proved" and verdicts[-1] == "refuted" and "unknown" not in verdicts


def test_a_changed_model_is_not_published_with_its_old_proof(cli, exact):
    assert "says **proved**" in contents(exact, "org/model").files["README.md"].decode()
    damage(exact)
    with pytest.raises(InputError, match="has changed since its card got a verdict"):
        contents(exact, "org/model")

    (exact / "README.md").write_text((exact / "README.md").read_text() + "\nMy own words.\n")
    assert cli("verify", exact, "--json").json["verdict"] == "refuted"
    card = contents(exact, "org/model").files["README.md"].decode()
    assert "says **refuted**" in card and "**proved**" not in card and card.endswith("\nMy own words.\n")


def damage(folder):
    model, _ = load_model(folder)
    model.model.layers[0].attn.route_bias.data *= 100
    model.save_pretrained(folder)


def test_a_card_without_results_cannot_keep_an_old_proof_either(cli, exact):
    (exact / "results.json").unlink()
    damage(exact)
    with pytest.raises(InputError, match="has changed since its card got a verdict"):
        contents(exact, "org/model")
    assert cli("verify", exact).status == 0 and b"**proved**" not in contents(exact, "org/model").files["README.md"]


def test_a_verdict_is_not_given_to_weights_that_were_saved_meanwhile(exact):
    before, found = verified_files(exact), verify_model(*load_model(exact))
    damage(exact)
    with pytest.raises(InputError, match="has changed while it was verified"):
        record_verdict(exact, found, before)


def test_a_card_whose_markers_were_edited_is_left_as_it_is(cli, exact):
    card = (exact / "README.md").read_text().replace("<!-- end of statetrack verify -->", "My notes.")
    (exact / "README.md").write_text(card)
    assert "The verdict is not in the card" in cli("verify", exact).err and (exact / "README.md").read_text() == card


def test_a_run_that_is_tested_again_keeps_its_verdict(cli, exact):
    again = cli("train", "--output_dir", exact, "--resume", "--no-verify", "--test_traces", 3, "--json").json
    assert again["verification"]["verdict"] == "proved" and "**proved**" in (exact / "README.md").read_text()


def test_a_failure_to_verify_does_not_cost_a_run_its_results(cli, exact, tmp_path):
    model, _ = load_model(exact)
    model.lm_head.weight.data[0] = torch.nan
    model.save_pretrained(exact)
    brief = ("--max_train_steps", 0, "--test_lengths", 2, "--test_traces", 2, "--validation_traces", 2)
    run = cli("train", "--model_name_or_path", exact, "--verify", "--output_dir", tmp_path / "run", *brief)
    assert run.status == 0 and "has no verdict" in run.err and (tmp_path / "run/results.json").is_file()


def test_a_token_that_spans_two_lines_is_no_way_to_a_proof(trained):
    model, tokenizer = load_model(trained)
    tokenizer.add_tokens(["\n>>> "])
    with pytest.raises(InputError, match="beyond the model's vocabulary"):
        verify_model(model, tokenizer)
    model.resize_token_embeddings(len(tokenizer))
    assert verify_model(model, tokenizer)["verdict"] == "refuted"


@pytest.mark.parametrize("flags", [["--no-card"], ["--task_settings", "variables=3", "--max_length", 4]])
def test_the_card_can_be_left_alone(cli, exact, flags):
    (exact / "README.md").write_text("Mine.\n")
    assert cli("verify", exact, *flags).status == 0 and (exact / "README.md").read_text() == "Mine.\n"


def test_other_traces_than_the_models_own_are_hunted_and_not_proved(cli, exact):
    found = cli("verify", exact, "--task_settings", "variables=3", "--max_length", 4, "--json").json
    assert found["verdict"] == "unknown" and "trained on other traces" in found["no_proof"]


def test_the_quickstarts_model_is_refuted_by_a_transcript_that_eval_confirms(cli, quickstart, tmp_path):
    model, file = shutil.copytree(quickstart.model, tmp_path / "model"), tmp_path / "wrong.txt"
    found = cli("verify", model, "--output_file", file, "--json").json
    assert found["verdict"] == "refuted" and found["counterexample"] == file.read_text()
    assert parse_transcript(file.read_text()).reveals[-1].commands <= 64  # where it gets all random swaps right
    assert cli("eval", model, file, "--json").json["final_accuracy"] == 0

    # A hunt that is too short to find anything proves nothing, and does not erase what is known.
    assert cli("verify", model, "--max_length", 2, "--max_tokens", 1000, "--json").json["verdict"] == "unknown"
    assert "says **refuted**" in (model / "README.md").read_text()
    assert "exists" in cli("verify", model, "--output_file", file).err


def test_the_hunt_alone_finds_a_rare_fault_and_shrinks_it():
    """A hook rules the proof out. The fault is in one swap, and only straight after a reveal of 7."""
    model, tokenizer = built([*tracker_rules(5), Rule(("7", "\n", ">>> ", "d"), {0: 1})], 5)
    model.lm_head.register_forward_hook(lambda *_: None)
    found = verify_model(model, tokenizer)
    assert found["verdict"] == "refuted" and len(parse_transcript(found["counterexample"]).statements) <= 8


def test_a_right_model_without_a_proof_is_unknown():
    model, tokenizer = built(tracker_rules(3), 3)
    model.lm_head.register_forward_hook(lambda *_: None)
    found = verify_model(model, tokenizer, max_length=100, max_tokens=40_000)
    assert (found["verdict"], found["counterexample"], found["hunted"]["longest"]) == ("unknown", None, 100)


def test_a_pretrained_model_is_refuted(cli, distilgpt2):
    found = cli("verify", distilgpt2, "--max_tokens", 3000, "--json").json
    assert found["verdict"] == "refuted" and len(parse_transcript(found["counterexample"]).statements) == 6


def test_a_word_problem_is_proved_or_refuted(cli, tmp_path):
    model = {"hidden_size": 16, "conv_size": 1, "num_heads": 2}
    fields = {"task": "word_problem", "problem": "parity", "model_type": "register", "model": model, "verify": True}
    fields |= {
        "optimizer": "muon",
        "learning_rate": 0.02,
        "weight_decay": 0.2,
        "tokens_per_step": 512,
        "gate_penalty": 0.1,
        **BRIEF,
    }
    assert train(load_recipe(max_train_steps=400, **fields), tmp_path / "long")["verification"]["verdict"] == "proved"
    train(load_recipe(max_train_steps=1, **fields), tmp_path / "short")
    assert "ending .jsonl" in cli("verify", tmp_path / "short", "--output_file", tmp_path / "word.txt").err
    assert "refuted" in cli("verify", tmp_path / "short", "--output_file", tmp_path / "word.jsonl").out
    assert cli("eval", tmp_path / "short", tmp_path / "word.jsonl", "--json").json["final_accuracy"] == 0


def test_a_users_task_is_hunted_with_random_traces(cli, tmp_path):
    plugin, file = ("--plugin", ROOT / "examples/stack.py"), tmp_path / "wrong.jsonl"
    brief = ("--max_train_steps", 1, "--validation_traces", 2, "--test_traces", 2, "--test_lengths", 2)
    assert cli("train", *plugin, "--task", "stack", "--output_dir", tmp_path / "run", *brief).status == 0
    found = cli("verify", tmp_path / "run", *plugin, "--output_file", file, "--json").json
    assert found["verdict"] == "refuted" and json.loads(file.read_text())["text"] == found["counterexample"]
    assert cli("eval", tmp_path / "run", file, "--json").json["final_accuracy"] == 0


def test_probabilistic_traces_are_refused(cli, tmp_path):
    run = cli("verify", saved(tmp_path, tracker_rules(3), 3), "--task", "pfsa")
    assert run.status == 1 and "chance decides" in run.err
    with pytest.raises(InputError, match="verify"):
        load_recipe(task="pfsa", verify=True)


def test_inspect_shows_the_program(tmp_path):
    found = inspect_model(*built(tracker_rules(3), 3), tmp_path / "page.html", lengths=[2], traces=2, ablation_length=2)
    (program,) = found["programs"]
    lines = {line["text"]: (line["moves"], line["reads"]) for line in program["lines"]}
    assert lines[">>> c, a = a, c\n"] == ({"0": ["2"], "2": ["0"]}, [])
    assert lines[">>> b = 4\n"] == ({"1": ["new"]}, []) and lines["b 4\n"] == ({}, [1])

    # Each answer reads the value that was written at the token of that very digit.
    tokens, (flow,) = found["trace"]["tokens"], found["trace"]["data_flow"]
    read = [tokens[move["origin"][0]] for move in flow["moves"] if move["read"]]
    assert read == [reveal["expected"] for reveal in found["trace"]["reveals"]]
    page = (tmp_path / "page.html").read_text()
    assert 'class="flow"' in page and "&gt;&gt;&gt; c, a = a, c↵</code></td><td>0 ← 2, 2 ← 0" in page


def test_the_horizon_study_trains_the_recipe_itself():
    study, own = load_study("horizon"), load_recipe("s5-exact")
    cell = study.recipe_for("s5-swaps", "register").as_dict() | {"learning_rate": own.learning_rate}
    differing = {name for name, value in own.as_dict().items() if cell[name] != value}
    only_reports = {
        "eval_steps",
        "checkpointing_steps",
        "validation_traces",
        "test_traces",
        "test_lengths",
        "test_floor",
    }
    assert differing <= {"model", *only_reports} and cell["model"] == own.model | {"num_heads": 1}
    assert list(itertools.chain(*study.tries_and_seeds("register")[0])) == [own.learning_rate, {}]


def test_the_hunt_is_on_every_trace_whatever_moved_and_period_say(trained, monkeypatch):
    hunted = []
    monkeypatch.setattr(Hunter, "hunt", lambda hunter, *_: hunted.append(hunter.settings))
    with pytest.raises(InputError, match="every trace is longer"):  # since none was tried
        verify_model(*load_model(trained), TraceSettings(commands="permutations", moved=2, period=1))
    assert hunted == [TraceSettings(commands="permutations")]
