"""What format 1 stored must open with the same results for ever. The fixtures are never regenerated."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM

from statetrack.dataset_scripts import TraceSettings, generate_trace, read_traces
from statetrack.eval import load_model, score
from support.paths import FIXTURES
from support.recipes import weights
from support.studies import table_rows

EXPECTED = json.loads((FIXTURES / "format-1/expected.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1", tmp_path / "stored"))
    return tmp_path / "stored"


@pytest.mark.parametrize("name", EXPECTED["logits"])
def test_a_model_gives_the_same_logits(name):
    logits = AutoModelForCausalLM.from_pretrained(FIXTURES / "format-1/models" / name)(
        torch.arange(20)[None] % 7
    ).logits
    assert logits[0, -1].tolist() == pytest.approx(EXPECTED["logits"][name], abs=1e-4)


def test_a_corpus_has_the_generators_rows_and_the_same_scores(stored):
    traces = list(read_traces("corpus", split="train"))
    settings = TraceSettings(3, length=3, spacing=2)
    assert [trace.text for trace in traces] == [generate_trace(settings, index=index).text for index in range(12)]
    scores = score(*load_model("finished"), traces, show_wrong=99)
    assert scores["answers_in_play"] < 0.9 and "a value in play" in scores["notes"].pop()  # newer than the format
    assert {name: scores[name] for name in EXPECTED["scores"]} == EXPECTED["scores"]


def test_a_checkpoint_resumes_to_the_same_weights(stored, cli):
    assert "Resuming at step 30" in cli("train", "--resume", "--output_dir", "stopped").err
    torch.testing.assert_close(weights(stored / "stopped"), weights(stored / "finished"), rtol=0, atol=1e-3)
    assert "already finished" in cli("train", "--resume", "--output_dir", "finished").err


def test_a_study_is_drawn_the_same(stored, cli):
    before = (stored / "study/table.md").read_text()
    assert cli("study", "any", "--redraw", "--output_dir", "study").status == 0
    assert table_rows((stored / "study/table.md").read_text()) == table_rows(before)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("finished/config.json", "eval finished corpus"),
        ("finished/config.json", "convert finished other --to fla"),
        ("corpus/corpus.json", "eval finished corpus"),
        ("corpus/corpus.json", "push corpus org/corpus --dry_run"),
        ("corpus/corpus.json", "data repl --output_dir corpus --overwrite_output_dir"),
        ("finished/results.json", "train --resume --output_dir finished"),
        ("stopped/checkpoints/step-30/progress.json", "train --resume --output_dir stopped"),
        ("study/study.json", "study any --redraw --output_dir study"),
    ],
)
def test_a_newer_format_is_refused(stored, cli, file, command):
    (stored / file).write_text(json.dumps(json.loads((stored / file).read_text()) | {"format_version": 3}))
    run = cli(*command.split())
    assert run.status == 1 and "upgrade statetrack" in run.err
