"""Packed and padded rows against separate ones. The conformance checks put every architecture through the basics."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from statetrack.modeling.checks.conformance import small_model
from statetrack.modeling.hooks import recording

IDS = torch.arange(12).view(2, 6)


@pytest.fixture(scope="module")
def hybrid():
    return small_model("hybrid", mixers=["rwkv7", "transformer", "rwkv7"])


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 2), min_size=10, max_size=10), min_size=1, max_size=3))
def test_any_mix_of_padding_and_packing(hybrid, numbers):
    """A sequence is a run of one number, with any padding inside it."""
    mask = torch.tensor(numbers)
    ids = torch.randint(23, mask.shape, generator=torch.Generator().manual_seed(0))
    output = hybrid(ids, attention_mask=mask, labels=ids, num_items_in_batch=1, use_cache=False)
    loss = torch.zeros(())
    for row, row_numbers in enumerate(numbers):
        real = [column for column, number in enumerate(row_numbers) if number]
        for _, run in itertools.groupby(real, key=row_numbers.__getitem__):
            columns = list(run)
            logits = hybrid(ids[None, row, columns], use_cache=False).logits[0]
            torch.testing.assert_close(output.logits[row, columns], logits, rtol=0, atol=1e-4)
            loss += F.cross_entropy(logits[:-1], ids[row, columns[1:]], reduction="sum")
    torch.testing.assert_close(output.loss, loss, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    "marking",
    [
        {"cu_seq_lens_q": torch.tensor([0, 2, 6, 6, 11, 12, 12], dtype=torch.int32)},
        {"seq_idx": torch.tensor([[0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0]])},
        {"position_ids": torch.tensor([[5, 6, 0, 1, 2, 3], [0, 1, 2, 3, 4, 0]]), "attention_mask": torch.ones(2, 6)},
    ],
)
def test_markings_of_several_rows(hybrid, marking):
    numbered = torch.tensor([[1, 1, 2, 2, 2, 2], [1, 1, 1, 1, 1, 2]])
    assert torch.equal(hybrid(IDS, **marking).logits, hybrid(IDS, attention_mask=numbered).logits)


def test_positions_under_padding_start_nothing(hybrid):
    mask, positions = torch.tensor([[0, 0, 1, 1, 0, 1]] * 2), torch.tensor([[1, 1, 0, 1, 0, 2]])
    assert torch.equal(hybrid(IDS, mask, positions).logits, hybrid(IDS, mask).logits)


def test_one_long_sequence_and_many_short_ones_take_few_calls_and_little_padding():
    model, lengths = small_model("deltanet", num_hidden_layers=1), torch.tensor([1000] + [1, 2, 3, 4, 5] * 200)
    numbers = torch.repeat_interleave(lengths)[None]
    with recording([model.model.layers[0].attn], inputs=True) as calls:
        model(numbers % 23, seq_idx=numbers)
    assert len(calls) == 5
    assert sum(x.shape[0] * x.shape[1] for _, x in calls) < 2 * lengths.sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cu_seqlens": torch.tensor([0, 3, 6])}, "^cu_seqlens must rise from 0 to 12"),
        ({"cu_seqlens": torch.tensor([0, 5, 12])}, "mark the end of every row"),
        ({"cu_seqlens": torch.tensor([0, 8, 6, 12])}, "^cu_seqlens must rise"),
        ({"cu_seq_lens_q": torch.tensor([])}, "^cu_seq_lens_q must rise"),
        ({"seq_idx": torch.zeros(2, 5)}, "^seq_idx must"),
        ({"position_ids": torch.zeros(3, 6)}, "^position_ids must"),
        ({"seq_idx": IDS // 3, "use_cache": True}, "packed sequences cannot use one"),
    ],
)
def test_what_cannot_be_kept_apart_is_refused(hybrid, arguments, message):
    with pytest.raises(ValueError, match=message):
        hybrid(IDS, **arguments)


def test_shifted_labels_are_not_predicted_from_padding(hybrid):
    shifted, mask = (IDS + 1) % 23, torch.tensor([[0, 0, 1, 1, 1, 1]] * 2)
    padded = hybrid(IDS, mask, labels=IDS, shift_labels=shifted).loss
    plain = hybrid(IDS[:, 2:], labels=IDS[:, 2:], shift_labels=shifted[:, 2:].contiguous()).loss
    torch.testing.assert_close(padded, plain)
