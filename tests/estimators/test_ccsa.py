"""CCSA against its loss written out pair by pair, finite differences and a plain network."""

import pickle
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers import sites
from kerneldg._base import system as _memory
from kerneldg._estimators.ccsa import CCSA, alignment_loss, batch_loss, embed

torch = pytest.importorskip("torch", reason="CCSA trains with PyTorch: install the extra 'torch'.")

X, Y, GROUPS = sites(30)


def small(**parameters):
    return CCSA(**{"hidden_layer_sizes": (16, 8), "n_epochs": 5} | parameters)


def random_layers():
    rng = np.random.default_rng(0)
    shapes = [(4, 6), (6, 5), (5, 3), 6, 5, 3]
    return [torch.tensor(0.4 * rng.normal(size=shape), requires_grad=True) for shape in shapes]


def loss_of(*layers):
    batch = [torch.tensor(values) for values in (X, Y, GROUPS)]
    return batch_loss(layers[:3], layers[3:], batch, 1.0, 0.3)


def test_the_loss_written_out_pair_by_pair():
    layers = random_layers()
    A, B, C, a, b, c = (layer.detach().numpy() for layer in layers)
    f = np.maximum(np.maximum(X @ A + a, 0) @ B + b, 0)
    entropy = -np.log(softmax(f @ C + c, axis=1)[np.arange(len(Y)), Y]).mean()
    same, different = [], []
    for i, j in permutations(range(len(Y)), 2):
        t = max(np.linalg.norm(f[i] - f[j]), 1e-4)
        if GROUPS[i] != GROUPS[j] and Y[i] == Y[j]:
            same.append(t**2)
        elif GROUPS[i] != GROUPS[j]:
            different.append(max(0, 1 - t) ** 2)
    assert 0 < np.count_nonzero(different) < len(different)  # both sides of the margin
    expected = 0.7 * entropy + 0.3 * (np.mean(same) + 3 * np.mean(different)) / 4
    assert_allclose(loss_of(*layers).item(), expected, rtol=1e-12)


def test_the_gradient_matches_finite_differences():
    layers = random_layers()
    for layer, gradient in zip(layers, torch.autograd.grad(loss_of(*layers), layers), strict=True):
        values = layer.detach().numpy()
        for index in np.ndindex(values.shape):
            values[index] += 1e-6
            above = loss_of(*layers).item()
            values[index] -= 2e-6
            below = loss_of(*layers).item()
            values[index] += 1e-6
            assert_allclose(gradient[index].item(), (above - below) / 2e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("gap", "labels", "domains", "slope"),
    [
        pytest.param(0.2, [0, 0], [0, 1], 0.25 * 2 * 0.2, id="one class"),
        pytest.param(0.2, [0, 1], [0, 1], 0.75 * -2 * 0.8, id="within the margin"),
        pytest.param(1.5, [0, 1], [0, 1], 0, id="beyond the margin"),
        pytest.param(0.2, [0, 1], [0, 0], 0, id="one domain"),
        pytest.param(0.0, [0, 1], [0, 1], 0, id="identical embeddings"),
    ],
)
def test_the_gradient_of_one_pair(gap, labels, domains, slope):
    pair = torch.tensor([[1 + gap], [1.0]], dtype=torch.float64, requires_grad=True)
    alignment_loss(pair, torch.tensor(labels), torch.tensor(domains)).backward()
    assert_allclose(pair.grad.numpy().ravel(), [slope, -slope], atol=1e-12)


@pytest.mark.parametrize(("alpha", "groups"), [(0, GROUPS), (0.25, 0 * GROUPS)])
def test_without_alignment_it_is_a_plain_network_trained_by_adadelta(alpha, groups):
    model = small(alpha=alpha, hidden_layer_sizes=(6,), dropout=0, radius=None, n_epochs=10)
    model.set_params(learning_rate=1e-30).fit(X, Y, groups)  # stays at its first weights
    layers = [layer.astype(float) for layer in model.coefs_ + model.intercepts_]
    slopes, moves = [0] * 4, [0] * 4
    for _ in range(10):
        A, B, a, b = layers
        hidden = np.maximum(X @ A + a, 0)
        error = (softmax(hidden @ B + b, axis=1) - np.eye(3)[Y]) / len(Y)
        back = error @ B.T * (hidden > 0)
        for k, gradient in enumerate([X.T @ back, hidden.T @ error, back.sum(0), error.sum(0)]):
            slopes[k] = 0.95 * slopes[k] + 0.05 * gradient**2
            move = gradient * np.sqrt((moves[k] + 1e-6) / (slopes[k] + 1e-6))
            moves[k] = 0.95 * moves[k] + 0.05 * move**2
            layers[k] -= 1.5 * move
    A, B, a, b = layers
    expected = softmax(np.maximum(X @ A + a, 0) @ B + b, axis=1)
    model.set_params(learning_rate=1.5).fit(X, Y, groups)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_alignment_hides_the_domain_from_the_embedding():
    rows = np.c_[X, 3 * GROUPS]

    def share_of_variance_within_classes(alpha):
        model = small(alpha=alpha, n_epochs=100, radius=None).fit(rows, Y, GROUPS)
        f = embed(rows, model.coefs_, model.intercepts_)
        return sum(f[j == Y].var(axis=0).sum() * np.mean(j == Y) for j in range(3)) / f.var(0).sum()

    assert share_of_variance_within_classes(0.9) < share_of_variance_within_classes(0)


def test_the_seed_alone_decides_and_torchs_state_is_left_alone():
    before = torch.get_rng_state()
    expected = small().fit(X, Y, GROUPS).predict_proba(X)
    assert torch.equal(torch.get_rng_state(), before)
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert_array_equal(small().fit(X, Y, GROUPS).predict_proba(X), expected)
            assert not torch.is_grad_enabled()
    assert not np.allclose(small(random_state=1).fit(X, Y, GROUPS).predict_proba(X), expected)


def test_without_torch_a_model_predicts_and_a_fit_names_the_extra():
    script = """
import pickle, sys

class NoTorch:
    def find_spec(self, name, *args):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
model, X, y = pickle.load(sys.stdin.buffer)
try:
    model.fit(X, y)
except ImportError as error:
    pickle.dump((str(error), model.predict_proba(X)), sys.stdout.buffer)
"""
    model = small().fit(X, Y, GROUPS)
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((model, X, Y))
    )
    message, probabilities = pickle.loads(output)
    assert "extra 'torch'" in message
    assert_allclose(probabilities, model.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 1),
        ("dropout", -0.1),
        ("learning_rate", 0),
        ("learning_rate", 1e30),  # diverges
        ("hidden_layer_sizes", ()),
        ("hidden_layer_sizes", (4, 0)),
        ("batch_size", 1),
        ("random_state", "seed"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        small(**{name: value}).fit(X, Y, GROUPS)


def test_a_fit_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"30 rows needs .* GB"):
        small(hidden_layer_sizes=(5000, 5000)).fit(X, Y, GROUPS)


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
@parametrize_with_checks([CCSA(hidden_layer_sizes=(64,), n_epochs=10)])
def test_estimator_checks(estimator, check):
    check(estimator)
