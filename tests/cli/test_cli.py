import shlex
import subprocess
import sys

import pytest
import torch

from statetrack.cli import COMMANDS, build_parser
from support.paths import ROOT, outside_data
from support.recipes import tiny_recipe_file


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    example = shlex.split(capsys.readouterr().out.partition("example:")[2])
    assert build_parser().parse_args(example[1:]).command == command


def test_a_usage_error_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "statetrack", "eval"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 2 and "required: MODEL" in run.stderr
    assert "torch" not in run.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["belief", ROOT / "examples/unobserved.txt"], 0),
        (["train", "--learning_rate", "0"], 1),
        (["data", "repl", "--train_traces", "1", "--test_traces", "1"], 0),
    ],
)
def test_a_command_that_needs_no_model_loads_none(arguments, status, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "statetrack", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.returncode == status and "statetrack.cli" in imported
    assert not imported & {"torch", "transformers", "statetrack.modeling"}


def test_dashes_are_accepted():
    parse = build_parser().parse_args
    assert parse(["train", "--max-train-steps=3", "--output-dir", "x"]) == parse(
        ["train", "--max_train_steps", "3", "--output_dir=x"]
    )


def test_quickstart_again_keeps_its_results(quickstart, cli):
    before = (quickstart.model / "model.safetensors").stat().st_mtime_ns
    run = cli("quickstart", "--output_dir", quickstart.root)
    assert "blind accuracy" in run.out and "already finished" in run.err
    assert "--overwrite_output_dir" in cli("quickstart", "--output_dir", quickstart.root, "--seed", 1).err
    assert (quickstart.model / "model.safetensors").stat().st_mtime_ns == before


def test_eval_on_the_corpus_repeats_the_cards_figure(quickstart, cli):
    test = quickstart.results["tests"][-2]
    scores = cli("eval", quickstart.model, quickstart.corpus, "--split", test["split"], "--json").json
    assert scores["reveal_accuracy"] == test["reveal_accuracy"] and scores["chance"] == pytest.approx(0.2)


@pytest.mark.parametrize(("name", "reveals"), [("bbh/five_objects.jsonl", 100), ("terminal.txt", 4)])
def test_eval_on_outside_data(quickstart, distilgpt2, cli, name, reveals):
    ours, theirs = (cli("eval", model, outside_data(name), "--json").json for model in (quickstart.model, distilgpt2))
    assert ours["reveals"] == theirs["reveals"] == reveals
    assert ours["reveal_accuracy"] >= 0.99 > theirs["reveal_accuracy"]


def test_eval_rewrites_a_users_trace_and_says_so(quickstart, cli, tmp_path):
    path = tmp_path / "mine.txt"
    path.write_text("In [1]: cup, box = \"tea\", 250\nIn [2]: cup,box=box,cup\nIn [3]: box\nOut[3]: 'tea'\n")
    run = cli("eval", quickstart.model, path, "--json")
    assert (run.json["reveal_accuracy"], run.json["chance"]) == (1, 0.5) and "rewritten" in run.err
    raw = cli("eval", quickstart.model, path, "--raw", "--show_wrong")
    assert f"{path}, line 4: box is 'tea', but the model says" in raw.out
    assert raw.err.startswith("Only 0% of the model's answers were a value in play") and "rewritten" not in raw.err


def test_data(cli, tmp_path):
    options = ["--variables", 4, "--commands", "swaps", "--train_traces", 3, "--test_traces", 1, "--length", 5]
    manifest = cli("data", "repl", "--output_dir", tmp_path, *options, "--json").json
    assert list(manifest["configs"]) == ["s4-swaps"]
    assert manifest["configs"]["s4-swaps"]["splits"]["train"].items() >= {"traces": 3, "length": 5}.items()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("eval model nowhere.txt", "nowhere.txt does not exist"),
        ("eval model bad.txt", "bad.txt, line 2"),
        ("train --recipe nothing", "s5-swaps"),
        ("train --model hidden_size", "KEY=VALUE"),
        ("train --learning_rate -1", "learning_rate"),
        ("train --report_to nothing", "tracker"),
        ("train --output_dir bad.txt", "is a file"),
        ("train --train_file bad.txt", "bad.txt, line 2"),
        ("train --device nothing", "cannot use the device"),
        ("train --task stack", "--plugin"),
        ("train --task pfsa --test_lengths 1000000", "a test that cannot be made"),
        ("data repl --variables 27", "variables"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.txt").write_text(">>> a = 1\n>>> import os\n")
    run = cli(*command.split())
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1) and cause in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["bad.txt"]


def test_lack_of_memory_gets_one_line_and_a_bug_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("statetrack.cli.quickstart.run", lambda _: torch.empty(2**60, dtype=torch.int8))
    assert "out of memory" in cli("quickstart").err
    monkeypatch.setattr("statetrack.cli.quickstart.run", lambda _: torch.ones(2) + torch.ones(3))
    with pytest.raises(RuntimeError, match="size of tensor"):
        cli("quickstart")


def test_accelerate_launch(tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch", ROOT / "train/run_clm.py"]
    subprocess.run([*launch, "--recipe", tiny_recipe_file(tmp_path)], cwd=tmp_path, check=True)
    assert (tmp_path / "runs/tiny/model.safetensors").is_file()


def test_a_closed_pipe_is_no_error():
    command = [sys.executable, "-m", "statetrack", "push", "metric", "org/metric", "--dry_run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()
    assert process.returncode == 0
