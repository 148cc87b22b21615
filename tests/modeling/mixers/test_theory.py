"""What the papers prove, with weights set by hand."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from statetrack.modeling.checks.conformance import small_model

LARGE = 30.0  # its sigmoid is 1 in fp32


def plain_mixer(name, n, inputs, **settings):
    """One head of n channels that writes nothing, and whose β is at its largest."""
    sizes = {"hidden_size": inputs, "num_heads": 1, "head_dim": n, "num_hidden_layers": 1}
    mixer = small_model(name, **sizes, use_short_conv=False, use_silu=False, **settings).model.layers[0].attn
    mixer.requires_grad_(False).v_proj.weight.zero_()
    mixer.b_proj.weight.fill_(LARGE)
    return mixer


def transition(mixer, tokens):
    """The product of the tokens' transitions: the state that the identity turns into."""
    x = F.one_hot(torch.tensor([tokens]), mixer.config.hidden_size).float()
    return mixer(x, (torch.eye(mixer.config.key_size)[None, None], None, None, None))[1][0][0, 0]


@pytest.mark.parametrize("negative", [True, False])
def test_reflections_compose_swaps(negative):
    swaps, eye = list(itertools.combinations(range(5), 2)), torch.eye(5)
    mixer = plain_mixer("deltanet", 5, len(swaps), allow_neg_eigval=negative)
    mixer.k_proj.weight.copy_(100 * torch.stack([eye[i] - eye[j] for i, j in swaps], dim=1))
    tokens, order = torch.randint(len(swaps), (300,)).tolist(), list(range(5))
    for i, j in (swaps[token] for token in tokens):
        order[i], order[j] = order[j], order[i]
    expected = eye[order] if negative else torch.full((5, 5), 0.2)  # projections only ever average
    torch.testing.assert_close(transition(mixer, tokens), expected, rtol=0, atol=1e-4)


def test_four_householder_steps_give_any_permutation_of_five():
    permutations, eye = list(itertools.permutations(range(5))), torch.eye(5)
    mixer = plain_mixer("deltaproduct", 5, len(permutations), num_householder=4)
    for token, wanted in enumerate(permutations):
        order = list(range(5))
        for i in range(4):  # selection sort; where nothing need move, the key is zero
            j = order.index(wanted[i])
            order[i], order[j] = order[j], order[i]
            mixer.k_proj.weight[5 * i : 5 * i + 5, token] = 100 * (eye[i] - eye[j])
    for token, wanted in enumerate(permutations):
        torch.testing.assert_close(transition(mixer, [token]), eye[list(wanted)], rtol=0, atol=1e-5)


def test_complex_kda_rotates():
    mixer = plain_mixer("complex_kda", 2, 1)
    mixer.f_proj[-1].weight.zero_()
    mixer.dt_bias.copy_(torch.tensor([LARGE, -LARGE]))
    mixer.k_proj.weight.copy_(100 * torch.tensor([[3**0.5], [1.0]]))
    third = torch.tensor(complex(-0.5, 3**0.5 / 2))
    eigenvalues = torch.linalg.eigvals(transition(mixer, [0]))
    torch.testing.assert_close(
        eigenvalues[eigenvalues.imag.argsort()], torch.stack([third.conj(), third]).resolve_conj()
    )
    torch.testing.assert_close(transition(mixer, [0, 0, 0]), torch.eye(2), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("name", "rotates"), [("kda", False), ("complex_kda", True)])
def test_only_complex_kda_has_a_complex_pair(name, rotates):
    mixer = plain_mixer(name, 3, 200)
    for weight in (mixer.k_proj.weight, mixer.f_proj[0].weight, mixer.f_proj[-1].weight):
        weight.normal_()
    spectra = torch.stack([torch.linalg.eigvals(transition(mixer, [token]).double()) for token in range(200)])
    assert set((spectra.imag.abs() > 1e-4).sum(1).tolist()) == ({0, 2} if rotates else {0})


@pytest.mark.parametrize(("negative", "lowest"), [(False, 0.0), (True, -1.0)])
def test_the_factor_2_lets_rwkv7_reflect(negative, lowest):
    mixer = small_model("rwkv7", hidden_size=4, num_heads=1, allow_neg_eigval=negative).model.layers[0].attn
    mixer.requires_grad_(False).v_proj.weight.zero_()
    mixer.w_lora[-1].bias.fill_(-LARGE)
    mixer.a_lora[-1].bias.fill_(LARGE)
    x = torch.randn(1, 1, 4)
    eigenvalues = torch.linalg.eigvals(mixer(x, (torch.eye(4)[None, None], x))[1][0][0, 0]).real
    assert eigenvalues.sort().values.tolist() == pytest.approx([lowest, 1, 1, 1], abs=1e-5)


@pytest.mark.parametrize(("negative", "factor"), [(False, 0.0), (True, -1.0)])
def test_negative_mamba_flips_its_state(negative, factor):
    mixer = small_model("mamba", allow_neg_eigval=negative).model.layers[0].attn.requires_grad_(False)
    mixer.x_proj.weight.zero_()
    mixer.dt_proj.bias.fill_(LARGE)
    h = torch.randn(1, 16, 48)
    torch.testing.assert_close(mixer(torch.randn(1, 3, 24), (h, None))[1][0], factor**3 * h)


def test_pd_ssm_runs_any_automaton():
    """Random moves merge states, which a matrix with one 1 in each row could not do."""
    mixer = small_model("pd_ssm", hidden_size=3, state_size=7, dictionary_size=3).model.layers[0].attn
    moves = torch.stack([torch.randperm(7), torch.randperm(7), torch.randint(7, (7,))])
    mixer.requires_grad_(False).b_proj.weight.zero_()
    mixer.select_proj.weight.copy_(LARGE * torch.eye(3))
    mixer.dictionary.copy_(F.one_hot(moves, 7).mT)
    mixer.magnitude[-1].bias.fill_(LARGE)
    mixer.phase[-1].bias.fill_(-LARGE)
    tokens, states = torch.randint(3, (20, 300)), torch.zeros(20, dtype=torch.long)
    for token in tokens.T:
        states = moves[token, states]
    h, _ = mixer(F.one_hot(tokens, 3).float(), None)[1]
    torch.testing.assert_close(h.flatten(1), F.one_hot(states, 14).float())


def test_mamba3_counts_modulo_3():
    sizes = {"hidden_size": 1, "num_heads": 1, "head_dim": 1, "state_size": 2, "rope_fraction": 1}
    mixer = small_model("mamba3", **sizes).model.layers[0].attn.requires_grad_(False)
    *_, A, _, theta = mixer.in_proj.weight.zero_()
    A.fill_(-1e6)  # the slowest decay
    theta.copy_(torch.tensor(2 / 3).atanh())
    mixer.dt_bias.copy_(torch.tensor(1.0).expm1().log())
    start = torch.tensor([1.0, 0.0])
    state = (start.view(1, 1, 2, 1), torch.zeros(1, 1, 2), torch.zeros(1, 1, 1))
    cosines = [mixer(torch.ones(1, count, 1), state)[1][0].flatten() @ start for count in (1, 2, 3, 4)]
    assert cosines == pytest.approx([-0.5, -0.5, 1, -0.5], abs=1e-3)
