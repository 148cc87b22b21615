"""A score depends on the model and the rows: not on their order, the batches, the file, or a tokenizer's boundaries."""

import itertools
import json
import random

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
from transformers.modeling_outputs import CausalLMOutput

from statetrack.dataset_scripts import build_tokenizer, read_traces
from statetrack.dataset_scripts.trace import marked_text
from statetrack.eval import score
from statetrack.eval.scoring import greedy
from statetrack.modeling.checks.conformance import small_model

VALUES = ["1", "12", "2", ")", "go", "go on"]
LETTERS = sorted(set("".join(VALUES) + "abcd=(?,.\n"))
TOKENIZER = build_tokenizer()


def longest_match(pieces):
    vocabulary = {text: index for index, text in enumerate(dict.fromkeys(["<eos>", *LETTERS, *pieces]))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="?", continuing_subword_prefix=""))
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<eos>")


class Speaker(GPT2LMHeadModel):
    """Goes on from each prompt with a fixed text, in any tokenizer's tokens. It cannot foresee the prompt itself."""

    def __init__(self, tokenizer, speeches):
        super().__init__(GPT2Config(vocab_size=len(tokenizer), n_embd=4, n_layer=1, n_head=1, eos_token_id=0))
        self.texts = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        self.speeches = speeches

    def after(self, text):
        logits = torch.zeros(len(self.texts))
        for prompt, speech in self.speeches.items():
            if (prompt + speech).startswith(text):
                rest = (prompt + speech).removeprefix(text) or "<eos>"
                logits += torch.tensor([(200 + 5 * len(each)) * rest.startswith(each) for each in self.texts])
                if len(text) < len(prompt):
                    logits[self.texts.index("?")] = logits.max() + 1
        return logits

    def forward(self, input_ids, **_):
        rows = [[self.texts[token] for token in row] for row in input_ids.tolist()]
        logits = [[self.after("".join(row[: end + 1])) for end in range(len(row))] for row in rows]
        return CausalLMOutput(logits=torch.stack(list(map(torch.stack, logits))))


ROW = st.tuples(
    st.sampled_from(["=", "=(", "= (", "= ", "=1"]),
    st.sampled_from(VALUES),
    st.one_of(st.none(), st.sampled_from(VALUES)),  # what the model says, if not the truth
    st.sampled_from(["", "\n", ", a", "."]),
)


@settings(max_examples=40)
@given(st.lists(ROW, min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_a_tokenizers_boundaries_cost_no_answer(rows, rng):
    traces, speeches, right = [], {}, []
    for name, (prompt, value, said, ending) in zip("abcd", rows, strict=False):
        prompt = f"{name}?{prompt}"
        traces.append(marked_text(prompt + value + ending, [(len(prompt), len(prompt + value))], [VALUES]))
        speeches[prompt] = (said or value) + ending
        right.append(said in (None, value))
    texts = [prompt + value + rest for prompt in speeches for value in VALUES for rest in ("\n", ", a", ".")]
    texts += [trace.text for trace in traces] * 8
    cuts = [(text, rng.randrange(2, len(text) - 1)) for text in rng.choices(texts, k=12)]
    pieces = [text[start : start + rng.randint(2, 4)] for text, start in cuts]
    pieces = [piece for piece in pieces if not piece.startswith(" ")]  # a lone space is the model's to say
    for tokenizer in (longest_match([]), longest_match(pieces)):
        scores = score(Speaker(tokenizer, speeches), tokenizer, traces, choices=True)
        assert scores["reveal_accuracy"] == scores["choice_accuracy"] == sum(right) / len(right)


def test_a_value_that_starts_another_needs_no_line_break_to_be_chosen():
    tokenizer = longest_match([])
    for value, ending in itertools.product(["1", "12"], ["", ".", "\n"]):
        trace = marked_text(f"a={value}", [(2, 2 + len(value))], [["1", "2", "12"]])
        scores = score(Speaker(tokenizer, {"a=": value + ending}), tokenizer, [trace], choices=True)
        assert scores["choice_accuracy"] == 1


def test_answers_that_share_a_token_are_judged_apart():
    tokenizer = longest_match(["12", "11", "21", "22"])
    trace = marked_text("a=12\n", [(2, 3), (3, 4)], ["12", "12"])
    scores = score(Speaker(tokenizer, {"a=": "11\n"}), tokenizer, [trace], show_wrong=2)
    assert [(wrong["expected"], wrong["predicted"]) for wrong in scores["wrong"]] == [("2", "1")]


def test_a_value_may_be_said_in_other_tokens():
    tokenizer = longest_match(["12"])
    model = Speaker(tokenizer, {"a=": "12\n"})
    model.texts[-1] = "never"
    assert score(model, tokenizer, [marked_text("a=12\n", [(2, 4)], [[]])])["reveal_accuracy"] == 1


WRITERS = {
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "parquet": lambda table, path: table.to_parquet(path),
    "csv": lambda table, path: table.assign(choices=table.choices.map(json.dumps)).to_csv(path, index=False),
}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return small_model("gru", vocab_size=len(TOKENIZER))


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from(list(WRITERS)), st.integers(20, 400), st.integers(0, 2))
def test_the_order_the_batches_and_the_file_change_nothing(tmp_path_factory, model, seed, kind, batch, shots):
    rng = random.Random(seed)
    choices = ["on", "off", "1", "12"]
    prompts = [f"Lamp {rng.randrange(999)} is lit. Flip it {rng.randrange(99)} times. Answer:" for _ in range(12)]
    table = pd.DataFrame(
        [{"prompt": each, "completion": f" {rng.choice(choices)}", "choices": choices} for each in prompts]
    )

    def scores(table, kind):
        path = tmp_path_factory.mktemp("rows") / f"rows.{kind}"
        WRITERS[kind](table, path)
        return score(model, TOKENIZER, read_traces(path), choices=True, num_fewshot=shots)

    expected = scores(table.sort_values("completion"), "jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(greedy, "TOKENS_AT_ONCE", batch)
        assert scores(table.sample(frac=1, random_state=seed), kind) == expected
