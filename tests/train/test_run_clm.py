import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import pytest
import torch
from accelerate import Accelerator
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel, LlamaConfig

from statetrack.dataset_scripts import TraceSettings, build_corpus, build_tokenizer, generate_trace
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.errors import InputError, StateTrackError
from statetrack.modeling.backbone import Backbone
from statetrack.modeling.layers import SwiGLU
from statetrack.train import train
from statetrack.train.loop import run
from statetrack.train.loop.steps import IGNORED, collate, kept_logits
from support.paths import ROOT
from support.recipes import metrics, tiny_recipe, tiny_recipe_file, weights


def assert_same_run(a, b):
    torch.testing.assert_close(weights(a), weights(b), rtol=0, atol=0)
    assert metrics(a) == metrics(b)


def interrupt_at(monkeypatch, step):
    real = run.learning_rate

    def learning_rate(recipe, now):
        if now == step:
            signal.raise_signal(signal.SIGINT)
        return real(recipe, now)

    monkeypatch.setattr(run, "learning_rate", learning_rate)


def write_traces(path, count, **settings):
    texts = (generate_trace(TraceSettings(length=3, **settings), index=index).text for index in range(count))
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


def test_quickstart_tracks_64_blind_swaps(quickstart):
    (test,) = (test for test in quickstart.results["tests"] if test["length"] == 64)
    assert test["reveal_accuracy"] >= 0.99 and test["traces"] == 500
    recipe = quickstart.results["recipe"]
    assert (recipe["model_type"], recipe["loss"]) == ("deltaproduct", "next_token")


def test_the_quickstarts_model_can_be_converted_for_fla(quickstart, cli, tmp_path):
    cli("convert", quickstart.model, tmp_path / "fla", "--to", "fla")
    assert (tmp_path / "fla/model.safetensors").is_file()


def test_metrics_validation_and_tracker(tmp_path):
    train(tiny_recipe(), tmp_path, report_to=["tensorboard"])
    records = metrics(tmp_path)
    assert [record["stage"] for record in records if "loss" in record] == [1] * 4 + [2] * 4 + [3] * 4
    first, second = (record["accuracy"] for record in records[4:6])
    assert records[5]["running_accuracy"] == pytest.approx(0.09 * first + 0.1 * second)
    assert [record["step"] for record in records if "validation_blind_accuracy" in record] == [6, 12]
    (events,) = (tmp_path / "logs").glob("*/events.*")
    assert b"validation_blind_accuracy" in events.read_bytes()


def test_which_tokens_count():
    tokenizer = build_tokenizer()
    traces = [generate_trace(TraceSettings(length=length, spacing=1, digits=2)) for length in (1, 3)]
    rows = list(map(Encoder(tokenizer), traces))
    for loss, expected in {
        "next_token": [trace.text for trace in traces],
        "reveals": ["".join(f"{reveal.value}\n" for reveal in trace.reveals) for trace in traces],
    }.items():
        assert [tokenizer.decode(row[row != IGNORED]) for row in collate(rows, loss).targets] == expected


def test_another_causal_lm_works_out_only_the_logits_that_count():
    model = GPT2LMHeadModel(GPT2Config(vocab_size=11, n_embd=8, n_layer=1, n_head=1)).eval()
    inputs, kept = torch.randint(11, (2, 6)), torch.tensor([[0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 1, 0]]).bool()
    expected, shapes = model(inputs).logits[kept], []
    model.lm_head.register_forward_hook(lambda _, __, logits: shapes.append(logits.shape))
    torch.testing.assert_close(kept_logits(model, model, inputs, kept), expected)
    assert shapes == [(2, 3, 11)]


@pytest.mark.parametrize("option", [{"gradient_accumulation_steps": 7}, {"gradient_checkpointing": True}])
def test_saving_memory_changes_nothing(tmp_path, option):
    train(tiny_recipe(), tmp_path / "plain")
    train(tiny_recipe(**option), tmp_path / "saving")
    torch.testing.assert_close(weights(tmp_path / "plain"), weights(tmp_path / "saving"), rtol=0, atol=1e-4)
    assert metrics(tmp_path / "saving") == [pytest.approx(record) for record in metrics(tmp_path / "plain")]


@pytest.mark.parametrize("kind", ["generated", "stored", "dropout", "muon"])
def test_ctrl_c_saves_and_the_resumed_run_is_the_unbroken_one(tmp_path, monkeypatch, kind):
    options = {"optimizer": "muon"} if kind == "muon" else {}
    if kind == "stored":
        options = {"train_file": write_traces(tmp_path / "mine.jsonl", 25)}
    if kind == "dropout":
        tokenizer = build_tokenizer()
        GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)).save_pretrained(tmp_path)
        tokenizer.save_pretrained(tmp_path)
        options = {"model_name_or_path": str(tmp_path)}
    recipe = tiny_recipe(**options)
    train(recipe, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="step 7 is saved"):
        interrupt_at(patch, 5)
        train(recipe, tmp_path / "broken")
    assert [path.name for path in (tmp_path / "broken/checkpoints").iterdir()] == ["step-7"]
    train(recipe, tmp_path / "broken", resume=True)
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_checkpoint_keeps_all_weights_of_another_librarys_rnn(tmp_path, monkeypatch):
    tokenizer = build_tokenizer()
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1))
    model.rnn = torch.nn.LSTM(2, 2)
    torch.nn.utils.vector_to_parameters(torch.randn(48), model.rnn.parameters())  # views of one buffer, as by cuDNN
    monkeypatch.setattr(run, "starting_model", lambda *_: (model, tokenizer))
    train(tiny_recipe(max_train_steps=1), tmp_path)
    assert sum(name.startswith("rnn.") for name in weights(tmp_path / "checkpoints/step-1")) == 4


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, cli):
    recipe, killed = tiny_recipe_file(tmp_path, max_train_steps=150, eval_steps=50), tmp_path / "killed"
    command = [sys.executable, ROOT / "train/run_clm.py", "--recipe", recipe, "--output_dir", killed]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(killed.glob("checkpoints/step-[1-9]?")):
            time.sleep(0.005)
        process.kill()
    assert not (killed / "results.json").exists()
    assert "Resuming at step" in cli("train", "--resume", "--output_dir", killed).err
    assert cli("train", "--recipe", recipe, "--output_dir", tmp_path / "unbroken").status == 0
    assert_same_run(tmp_path / "unbroken", killed)


def test_a_failure_while_saving_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    real = Accelerator.save_state

    def fail(self, folder):
        real(self, folder)
        if folder.endswith("step-10"):
            os.truncate(f"{folder}/model.safetensors", 9)
            raise OSError("disk full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(Accelerator, "save_state", fail)
        train(tiny_recipe(), tmp_path / "broken")
    train(tiny_recipe(), tmp_path / "broken", resume=True)
    train(tiny_recipe(), tmp_path / "unbroken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_resume_refuses_another_recipe_other_data_or_a_newer_format(tmp_path, monkeypatch):
    file, folder = write_traces(tmp_path / "mine.jsonl", 9), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1)
        train(tiny_recipe(train_file=file), folder)
    with pytest.raises(InputError, match="has seed 0, so it cannot go on with 1"):
        train(tiny_recipe(train_file=file, seed=1), folder, resume=True)
    write_traces(tmp_path / "mine.jsonl", 10)
    with pytest.raises(InputError, match="data has changed"):
        train(tiny_recipe(train_file=file), folder, resume=True)
    (progress,) = folder.glob("checkpoints/*/progress.json")
    progress.write_text(json.dumps(json.loads(progress.read_text()) | {"format_version": 3}))
    with pytest.raises(InputError, match="upgrade statetrack"):
        train(tiny_recipe(train_file=file), folder, resume=True)


def test_a_non_finite_loss_stops_the_run(tmp_path):
    with pytest.raises(StateTrackError, match=r"stopped at step \d+: .*(nan|inf)"):
        train(tiny_recipe(learning_rate=1e30), tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_an_output_folder_is_overwritten_only_on_request(tmp_path):
    train(tiny_recipe(), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="not empty"):
        train(tiny_recipe(seed=1), tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        train(tiny_recipe(train_file="nowhere.txt"), tmp_path, overwrite=True)
    with pytest.raises(InputError, match="model to fine-tune"):
        train(tiny_recipe(model_name_or_path=str(tmp_path)), tmp_path, overwrite=True)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another run"):
        train(tiny_recipe(seed=1), tmp_path, overwrite=True)
    assert (tmp_path / "model.safetensors").read_bytes() == before

    train(tiny_recipe(seed=1, test_lengths=[]), tmp_path, overwrite=True)
    assert (tmp_path / "model.safetensors").read_bytes() != before
    assert (tmp_path / "notes.txt").exists() and not (tmp_path / "accuracy.png").exists()


def test_a_stored_corpus_is_seen_once_an_epoch(tmp_path, monkeypatch):
    settings = TraceSettings(3, "permutations", length=3, spacing=None)
    build_corpus(tmp_path / "corpus", [TraceSettings(length=1), settings], train_traces=20, test_traces=3)
    seen, real = [], run.take_step
    monkeypatch.setattr(run, "take_step", lambda *args: seen.extend(args[3]) or real(*args))
    recipe = tiny_recipe(dataset_name=str(tmp_path / "corpus"), dataset_config_name="s3-permutations")
    results = train(recipe, tmp_path / "run")

    texts = [build_tokenizer().decode(row.ids[1:]) for row in seen[:40]]
    corpus = [generate_trace(settings, index=index).text for index in range(20)]
    assert sorted(texts[:20]) == sorted(texts[20:]) == sorted(corpus) and texts[:20] != texts[20:]
    assert results["tests"][0]["config"] == "s3-permutations"
    assert "validation_accuracy" in metrics(tmp_path / "run")[-1]


def test_fine_tunes_a_pretrained_transformer(tmp_path, cli, distilgpt2):
    sizes = ["--max_train_steps", 6, "--tokens_per_step", 100, "--validation_traces", 2, "--test_traces", 2]
    options = ["--num_warmup_steps", 0, "--logging_steps", 1, "--test_lengths", 2, 512, "--json"]
    tuned = cli("train", "--model_name_or_path", distilgpt2, "--output_dir", tmp_path, *sizes, *options)
    losses = [record["loss"] for record in metrics(tmp_path) if "loss" in record]
    assert losses[-1] < 0.7 * losses[0]
    assert [test["length"] for test in tuned.json["tests"]] == [2] and "Length 512 is left out" in tuned.err


@pytest.mark.parametrize(
    ("kind", "rates"), [(GPT2Config, ["attn_pdrop", "embd_pdrop", "resid_pdrop"]), (LlamaConfig, ["attention_dropout"])]
)
def test_dropout_can_be_switched_off(tmp_path, kind, rates):
    tokenizer, trained = build_tokenizer(), []
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    for rate, dropout in [(0.0, True), (0.5, False), (0.5, True)]:
        base, tuned = tmp_path / f"base-{rate}-{dropout}", tmp_path / f"run-{rate}-{dropout}"
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(kind(**sizes, **dict.fromkeys(rates, rate))).save_pretrained(base)
        tokenizer.save_pretrained(base)
        train(tiny_recipe(model_name_or_path=str(base), dropout=dropout, max_train_steps=2), tuned)
        trained.append(torch.cat([each.flatten() for each in weights(tuned).values()]))
    assert [trained[0].equal(other) for other in trained[1:]] == [True, False]


def test_overflow_at_one_test_length_does_not_cost_the_model(tmp_path, monkeypatch):
    real = SwiGLU.forward
    monkeypatch.setattr(SwiGLU, "forward", lambda self, x: real(self, x) / (x.shape[1] < 1000))
    results = train(tiny_recipe(test_lengths=[2, 200]), tmp_path)
    assert [test["length"] for test in results["tests"]] == [2] and weights(tmp_path)
    assert "not finite" in (tmp_path / "README.md").read_text()


def test_stored_data_is_judged_undertrained_by_its_own_validation(tmp_path):
    results = train(tiny_recipe(train_file=write_traces(tmp_path / "mine.jsonl", 60)), tmp_path / "run")
    assert results["undertrained"] and list(results["validation"]) == ["validation"]


def test_scores_are_in_fp32_whatever_the_precision_of_training(tmp_path, monkeypatch):
    seen, real = set(), Backbone.forward

    def forward(self, *arguments, **options):
        seen.add((self.training, torch.is_autocast_enabled("cpu")))
        return real(self, *arguments, **options)

    monkeypatch.setattr(Backbone, "forward", forward)
    assert train(tiny_recipe(), tmp_path / "half", mixed_precision="bf16")["hardware"].endswith("in bf16")
    assert seen == {(True, True), (False, False)}
    assert "bf16" not in train(tiny_recipe(max_train_steps=1), tmp_path / "full")["hardware"]


def test_a_run_of_no_steps_changes_neither_the_record_nor_the_story(tmp_path, caplog):
    before = train(tiny_recipe(), tmp_path / "base")["trained_on"]
    caplog.clear()
    results = train(
        tiny_recipe(model_name_or_path=str(tmp_path / "base"), variables=3, max_train_steps=0), tmp_path / "run"
    )
    stored = json.loads((tmp_path / "run/config.json").read_text())["trained_on"]
    assert results["trained_on"] == stored == json.loads(json.dumps(before)) and stored["variables"] == 5
    card = (tmp_path / "run/README.md").read_text()
    assert "fine-tuned" not in card and "last stage" not in card and "ended in stage" not in caplog.text


def test_a_mixer_that_sees_the_future_is_refused_by_every_command(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    causal = (ROOT / "examples/min_gru.py").read_text().replace("min_gru", "peeking")
    Path("causal.py").write_text(causal)
    Path("peeking.py").write_text(causal.replace("self.in_proj(x)", "self.in_proj(x + x.roll(-1, 1))"))
    Path("study.yaml").write_text("{models: {peeking: }, tasks: {s5: }}")
    recipe = (
        "--recipe",
        tiny_recipe_file(tmp_path, model_type="hybrid", model={"mixers": ["peeking", "gru"]}, max_train_steps=1),
    )
    results = cli("train", *recipe, "--plugin", "causal.py", "--output_dir", "sound", "--json").json
    card = Path("sound/README.md").read_text()
    assert results["mixer_checks"] and results["mixer_checks"][0] in card and "load_plugins(['causal.py'])" in card
    for command in (["train", *recipe], ["study", "study.yaml"], ["eval", "sound", ROOT / "examples/session.txt"]):
        refused = cli(*command, "--plugin", "peeking.py")
        assert refused.status == 1 and "not causal" in refused.err
    assert not Path("runs").exists()
