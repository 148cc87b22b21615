import json
import os
import subprocess
import sys

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from statetrack.dataset_scripts import TraceSettings, build_corpus, read_traces
from statetrack.model_cards import push
from statetrack.model_cards.publishing import check_can_push
from statetrack.modeling.checks.conformance import small_model
from statetrack.train import train
from support.hub import FINE_READ_TOKEN, FINE_TOKEN, OAUTH_TOKEN, READ_TOKEN, TOKEN, Hub, Repo
from support.recipes import tiny_recipe, tiny_recipe_file

# A revision other than main keeps `datasets` from asking a second host.
LOAD = """
import json, sys
sys.modules["statetrack"] = None
import datasets, evaluate, torch
from transformers import AutoModelForCausalLM, AutoTokenizer

model = AutoModelForCausalLM.from_pretrained("org/model", trust_remote_code=True)
ids = AutoTokenizer.from_pretrained("org/model", trust_remote_code=True)(">>> a = 1", return_tensors="pt").input_ids
streamed = datasets.load_dataset("org/corpus", "s3-swaps", revision=sys.argv[1], streaming=True)
print(json.dumps({
    "logits": model(ids).logits[0, -1].tolist(),
    "default": datasets.load_dataset("org/corpus", revision=sys.argv[1])["train"]["text"][:],
    "streamed": [row["text"] for row in streamed["test"]],
    "metric": evaluate.load("org/reveals").compute(predictions=[["1", "2"]], references=[["1", "3"]]),
}))
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = Hub()
    environment = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HOME": tmp_path / "home", "HF_HUB_DISABLE_XET": 1}
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "home/token"))
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "[2026] run*"  # a path is never a pattern
    train(tiny_recipe(), folder)
    for stray in ("notes.txt", "secret.py", ".env", "optimizer.safetensors"):
        (folder / stray).write_text("mine")
    return folder


def test_push_and_then_load_in_a_new_process(hub, run, cli, tmp_path):
    from datasets import load_dataset

    from statetrack.eval import load_model

    corpus = tmp_path / "corpus"
    build_corpus(corpus, [TraceSettings(n, length=2) for n in (5, 3)], train_traces=3, test_traces=2)
    (corpus / "s5-swaps/stray.parquet").touch()
    for folder, repo_id in [(run, "org/model"), (corpus, "org/corpus"), ("metric", "org/reveals")]:
        assert "Published: http://127.0.0.1" in cli("push", folder, repo_id).out
    assert {kind: repo.commits for (kind, _), repo in hub.repos.items()} == {"model": 1, "dataset": 1, "space": 1}
    published = hub.repos["dataset", "org/corpus"]
    assert len(published.files) == 2 + 2 * 11 and b"name = 'org/corpus'" in published.files["README.md"]

    empty_caches = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE")}
    command = [sys.executable, "-c", LOAD, published.sha]
    loaded = json.loads(subprocess.check_output(command, env=empty_caches, cwd=tmp_path))
    model, tokenizer = load_model(run)
    logits = model(**tokenizer(">>> a = 1", return_tensors="pt")).logits[0, -1]
    assert loaded["logits"] == pytest.approx(logits.tolist(), abs=1e-4)
    assert loaded["default"] == load_dataset(str(corpus))["train"]["text"][:]
    assert loaded["streamed"] == load_dataset(str(corpus), "s3-swaps")["test"]["text"][:]
    assert loaded["metric"]["reveal_accuracy"] == 0.5


def test_the_corpus_of_programs_goes_through_push_and_load_dataset(hub, cli, tmp_path):
    assert cli("data", "programs", "--output_dir", tmp_path / "c", "--train_traces", 2, "--test_traces", 2).status == 0
    assert cli("push", tmp_path / "c", "org/programs").status == 0
    load = "datasets.load_dataset('org/programs', 'loops', revision=sys.argv[1], split='test')['text'][:]"
    command = [sys.executable, "-c", f"import datasets, json, sys; print(json.dumps({load}))"]
    empty_caches = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE")}
    sha = hub.repos["dataset", "org/programs"].sha
    loaded = subprocess.run([*command, sha], env=empty_caches, stdout=subprocess.PIPE, check=True)
    assert json.loads(loaded.stdout) == [trace.text for trace in read_traces(tmp_path / "c", config="loops")]


def test_the_metric_cannot_take_the_name_of_its_own_helper(hub, cli):
    assert "would replace its formulas.py" in cli("push", "metric", "org/formulas").err and not hub.repos


def test_a_dry_run_lists_exactly_what_goes(hub, run, cli):
    listed = cli("push", run, "org/model", "--dry_run", "--json").json["files"]
    assert not hub.repos
    cli("push", run, "org/model")
    files = hub.repos["model", "org/model"].files
    assert listed == {name: len(content) for name, content in files.items()}
    assert set(files) == {*json.loads(files["results.json"])["files"], "results.json"} > {"accuracy.png"}
    assert b"# org/model\n" in files["README.md"] and run.name.encode() not in files["README.md"]


def test_an_edited_card_is_kept(hub, cli, tmp_path):
    train(tiny_recipe(), tmp_path / "run")
    with (tmp_path / "run/README.md").open("a", encoding="cp1252") as card:
        card.write("\nMy café.\n")
    cli("push", tmp_path / "run", "org/model")
    card = hub.repos["model", "org/model"].files["README.md"]
    assert "My café.".encode() in card and b"name = 'org/model'" in card


def test_training_pushes_and_the_token_goes_nowhere(hub, cli, tmp_path):
    options = ["--recipe", tiny_recipe_file(tmp_path), "--output_dir", tmp_path / "tracker"]
    result = cli("train", *options, "--push_to_hub", "--hub_private_repo", "--report_to", "tensorboard")
    repo = hub.repos["model", "me/tracker"]
    assert repo.private and b"name = 'me/tracker'" in repo.files["README.md"]
    written = [file.read_bytes() for file in (tmp_path / "tracker").rglob("*") if file.is_file()]
    assert not any(TOKEN.encode() in text for text in [*written, *repo.files.values(), repr(result).encode()])


@pytest.mark.parametrize(("token", "cause"), [("", "no Hub token"), ("hf_wrong", "confirm"), (READ_TOKEN, "only read")])
def test_a_bad_token_is_found_before_training(hub, cli, tmp_path, monkeypatch, token, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    result = cli("train", "--push_to_hub", "--output_dir", tmp_path / "run")
    assert result.status == 1 and cause in result.err and "hf_" not in result.err
    assert not (tmp_path / "run").exists() and not hub.repos


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("token", "repo_id"),
    [
        (FINE_READ_TOKEN, "me/model"),
        (FINE_TOKEN, "org/model"),
        (OAUTH_TOKEN, "org/model"),
        (TOKEN, "someone/model"),
        (TOKEN, "read-org/model"),
    ],
)
def test_a_repository_that_cannot_be_written_is_found_before_training(
    hub, cli, tmp_path, monkeypatch, token, repo_id, exists
):
    monkeypatch.setenv("HF_TOKEN", token)
    if exists:
        hub.repos["model", repo_id] = Repo(private=False)
    options = ["--recipe", tiny_recipe_file(tmp_path), "--output_dir", tmp_path / "run"]
    result = cli("train", *options, "--push_to_hub", "--hub_model_id", repo_id)
    reason = "No write access" if exists else "No right to create"
    assert result.status == 1 and f"cannot write to {repo_id}: {reason}" in result.err
    assert not (tmp_path / "run").exists() and len(hub.repos) == exists


def test_a_public_repository_is_found_before_private_training(hub, cli, tmp_path):
    hub.repos["model", "me/run"] = Repo(private=False)
    options = ["--recipe", tiny_recipe_file(tmp_path), "--output_dir", tmp_path / "run"]
    assert "is public" in cli("train", *options, "--push_to_hub", "--hub_private_repo").err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("token", "repo_id"), [(TOKEN, "model"), (TOKEN, "org/model"), (FINE_TOKEN, "me/model")])
def test_a_token_that_shows_its_rights_passes_and_creates_nothing(hub, monkeypatch, token, repo_id):
    monkeypatch.setenv("HF_TOKEN", token)
    check_can_push(repo_id)
    assert not hub.repos


def test_a_token_that_does_not_show_its_rights_is_tried(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", OAUTH_TOKEN)
    for _ in range(2):
        check_can_push("model", private=True)
        assert hub.repos == {("model", "me/model"): Repo(private=True)}


@pytest.mark.parametrize(
    ("repo_id", "flags", "private"),
    [
        ("private-org/model", [], True),
        ("private-org/model", ["--no-private"], False),
        ("org/model", [], False),
        ("org/model", ["--private"], True),
    ],
)
def test_visibility_is_left_to_the_hub_unless_it_is_asked_for(hub, run, cli, repo_id, flags, private):
    assert cli("push", run, repo_id, *flags).status == 0
    assert hub.repos["model", repo_id].private is private


def test_training_leaves_visibility_to_the_hub(hub, cli, tmp_path):
    options = ["--recipe", tiny_recipe_file(tmp_path), "--output_dir", tmp_path / "run"]
    assert cli("train", *options, "--push_to_hub", "--hub_model_id", "private-org/model").status == 0
    assert hub.repos["model", "private-org/model"].private


def test_a_private_repository_is_never_made_public(hub, run, caplog):
    push(run, "private-org/model")
    push(run, "private-org/model", private=False)
    repo = hub.repos["model", "private-org/model"]
    assert repo.private and repo.commits == 2 and "stays private" in caplog.text


def test_every_reason_for_rejecting_a_card_is_shown_in_one_line(hub, run, cli):
    hub.card_errors = ['"license" must be one of [mit, other]', '"tags" must be an array']
    result = cli("push", run, "org/model")
    (line,) = result.err.splitlines()
    assert result.status == 1 and all(reason in line for reason in hub.card_errors)
    assert hub.repos["model", "org/model"].commits == 0


def test_a_model_with_a_shard_missing_is_not_published(hub, cli, tmp_path):
    small_model("gru").save_pretrained(tmp_path, max_shard_size="30KB")
    shard = next(tmp_path.glob("model-00002-*"))
    shard.unlink()
    assert shard.name in cli("push", tmp_path, "org/model").err and not hub.repos


def test_a_dropped_upload_loses_nothing_and_can_be_repeated(hub, run, cli, monkeypatch):
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    hub.drop_uploads = True
    result = cli("push", run, "org/model")
    assert result.status == 1 and "can be repeated" in result.err
    assert hub.repos["model", "org/model"].commits == 0
    assert before == {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    hub.drop_uploads = False
    assert cli("push", run, "org/model").status == 0
    assert hub.repos["model", "org/model"].files["model.safetensors"] == before[run / "model.safetensors"]


def test_nothing_private_goes_to_a_public_repository(hub, run, cli):
    cli("push", run, "org/model")
    assert "is public" in cli("push", run, "org/model", "--private").err
    assert hub.repos["model", "org/model"].commits == 1


def test_older_weights_do_not_shadow_new_shards(hub, run, cli, tmp_path):
    cli("push", run, "org/model")
    small_model("gru").save_pretrained(tmp_path / "sharded", max_shard_size="30KB")
    cli("push", tmp_path / "sharded", "org/model")
    files = hub.repos["model", "org/model"].files
    assert "model.safetensors.index.json" in files and "model.safetensors" not in files


@pytest.mark.parametrize(
    ("folder", "repo_id", "cause"), [("nowhere", "a/b", "not the folder"), ("metric", "a/b/c", "Repo id")]
)
def test_bad_arguments(hub, cli, folder, repo_id, cause):
    result = cli("push", folder, repo_id)
    assert result.status == 1 and cause in result.err and not hub.repos


def test_an_older_models_scores_do_not_stay_beside_new_weights(hub, run, cli, tmp_path):
    cli("push", run, "org/model")
    small_model("gru").save_pretrained(tmp_path / "other")
    cli("push", tmp_path / "other", "org/model")
    assert not {"README.md", "results.json", "accuracy.png", "tokenizer.json"} & set(
        hub.repos["model", "org/model"].files
    )
    assert (
        "holds a training run"
        in cli("convert", tmp_path / "other", run, "--to=statetrack", "--overwrite_output_dir").err
    )
