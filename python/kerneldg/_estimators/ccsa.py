"""Classification and contrastive semantic alignment (Motiian et al., ICCV 2017).

PyTorch is imported only when a fit starts, and is handed to the functions that need it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state

from .._base import Array
from .._base.checks import check_number
from .._base.rows import dense
from .._base.system import require, require_memory
from .._engine.training import Training
from .._model.heads import LinearHead
from .._model.model import Model
from .._model.steps import Layer
from .base import HoldsModel, UsesDomains, all_or_nothing, answers_of, scale_to_radius
from .inputs import Reading

# The authors' program draws one same-class pair for every three of different classes.
_SAME_CLASS_SHARE = 0.25

# Keeps the gradient of a distance finite where two embeddings coincide.
_LEAST_SQUARED_DISTANCE = 1e-8

_ADADELTA_DECAY = 0.95
_ADADELTA_EPSILON = 1e-6


def embed(rows: Any, coefs: Sequence[Any], intercepts: Sequence[Any]) -> Any:
    """The last hidden layer."""
    for coef, intercept in zip(coefs[:-1], intercepts[:-1], strict=True):
        rows = rows @ coef + intercept
        rows = rows * (rows > 0)
    return rows


def alignment_loss(embedded: Any, labels: Any, domains: Any) -> Any:
    """The contrastive cost, over every pair of rows from different domains. Takes tensors."""
    centred = embedded - embedded.mean(0)
    lengths = centred.square().sum(1)
    squared = lengths[:, None] + lengths - 2 * centred @ centred.T
    squared = squared.clamp(min=_LEAST_SQUARED_DISTANCE)
    shortfall = (1 - squared.sqrt()).clamp(min=0)
    across, agree = domains[:, None] != domains, labels[:, None] == labels

    def mean(costs: Any, pairs: Any) -> Any:
        return (costs * pairs).sum() / pairs.sum().clamp(min=1)

    pull, push = mean(squared, across & agree), mean(shortfall.square(), across & ~agree)
    return _SAME_CLASS_SHARE * pull + (1 - _SAME_CLASS_SHARE) * push


def batch_loss(
    coefs: Sequence[Any], intercepts: Sequence[Any], batch: Sequence[Any], mask: Any, alpha: float
) -> Any:
    """The loss on a batch of rows, labels and domains. `mask` is the head's dropout."""
    rows, labels, domains = batch
    embedded = embed(rows, coefs, intercepts)
    logits = (embedded * mask) @ coefs[-1] + intercepts[-1]
    entropy = -logits.log_softmax(1).gather(1, labels[:, None]).mean()
    if not alpha:
        return entropy
    return (1 - alpha) * entropy + alpha * alignment_loss(embedded, labels, domains)


class _Adadelta:
    """Zeiler's update. Making one of torch.optim's optimisers loads a compiler, for seconds."""

    def __init__(self, weights: Sequence[Any], rate: float) -> None:
        self.rate = rate
        self.state = [(w.detach(), w.new_zeros(w.shape), w.new_zeros(w.shape)) for w in weights]

    def step(self, gradients: Sequence[Any]) -> None:
        decay, epsilon = _ADADELTA_DECAY, _ADADELTA_EPSILON
        # slopes and moves are running means of the squared gradients and the squared updates.
        for (weight, slopes, moves), gradient in zip(self.state, gradients, strict=True):
            slopes.mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
            move = (moves + epsilon).div_(slopes + epsilon).sqrt_().mul_(gradient)
            moves.mul_(decay).addcmul_(move, move, value=1 - decay)
            weight.sub_(move, alpha=self.rate)


class CCSA(UsesDomains, HoldsModel, ClassifierMixin, BaseEstimator):
    """A neural network on feature vectors, trained so that each class lines up across domains.

    Fitting needs PyTorch, from the extra ``torch``. A fitted model needs only numpy.

    Dense ReLU layers embed a row, and a softmax layer classifies the embedding. The loss is
    ``(1 - alpha) cross-entropy + alpha alignment``. Alignment looks at pairs of rows from
    different domains whose embeddings are t apart: a pair costs ``t^2`` if its labels agree, and
    ``max(0, 1 - t)^2`` if not. The authors sample the two kinds one to three. Here every such
    pair in a batch counts, and the two kinds' mean costs are weighted one to three.

    Parameters
    ----------
    alpha : float in [0, 1)
        Weight of the alignment. 0 gives a plain network, and so does a single domain.
    learning_rate : float
        Multiplies Adadelta's steps.
    hidden_layer_sizes : tuple of int
        The layers' widths. The last layer is the embedding.
    dropout : float in [0, 1)
        The share of the embedding hidden from the softmax layer during training.
    n_epochs : int
        Passes over the rows. The weights after the last one are kept.
    batch_size : int
        The most rows in a step. Pairs form within a batch, so raise it for many classes.
    radius : float or None
        The training rows are centred, and scaled by one factor to this root-mean-square length,
        so that the margin of 1 does not depend on the unit. None takes X as it is.
    random_state : int, RandomState or None
        Seeds the first weights, the batches and the dropout. PyTorch's generator is not used.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.
    n_samples_seen_ : int
        The number of training rows.
    coefs_ : list of ndarray of shape (n_inputs, n_outputs)
        Each layer's weights. The first acts on rows that were scaled as `radius` says.
    intercepts_ : list of ndarray of shape (n_outputs,)
        Each layer's biases.
    loss_curve_ : list of float
        The mean loss in each epoch.

    Notes
    -----
    The layers are smaller than the authors', and the last epoch is kept, not the best on test data.
    Their program covers only adaptation, so the details for generalization are unconfirmed.

    References
    ----------
    Motiian, Piccirilli, Adjeroh and Doretto (2017). Unified deep supervised domain adaptation and
    generalization. ICCV, 5716-5726.

    Examples
    --------
    >>> from kerneldg import CCSA, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> seen = site != 3
    >>> model = CCSA(hidden_layer_sizes=(16,), n_epochs=5).fit(X[seen], y[seen], groups=site[seen])
    >>> model.predict_proba(X[~seen]).shape
    (150, 3)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.25,
        learning_rate: float = 1.0,
        hidden_layer_sizes: Sequence[int] = (256, 128),
        dropout: float = 0.5,
        n_epochs: int = 40,
        batch_size: int = 96,
        radius: float | None = 4.0,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.radius = radius
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, *, sample_domain: Any = None) -> Self:
        """Train the network. If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains.
        y : array-like of shape (n,)
            Their labels.
        groups : array-like of shape (n,), optional
            Their domain ids, of any sortable type.
        sample_domain : array-like of shape (n,), optional
            The same, under a name that cross-validation passes on without metadata routing. It
            wins over `groups`. Here a negative id marks an unlabelled target row, which is left
            out.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            self._check_params()
            torch = require("torch", "torch")
            given = Reading().whole(self, X, y, groups, sample_domain)
            self.classes_, self.domains_ = given.classes, given.domains
            self.n_samples_seen_ = len(given.training.labels)
            # The caller may have switched gradients off.
            with torch.inference_mode(False), torch.enable_grad():
                self._fit(torch, given.training)
        return self

    def _check_params(self) -> None:
        for name in ("alpha", "dropout"):
            check_number(name, getattr(self, name), high=1)
            if getattr(self, name) == 1:
                raise ValueError(f"{name} must be below 1, or the classifier is never trained.")
        check_number("learning_rate", self.learning_rate, high=1e30, strict=True)
        check_number("n_epochs", self.n_epochs, 1, integer=True)
        check_number("batch_size", self.batch_size, 2, integer=True)
        check_number("radius", self.radius, high=1e6, strict=True, also=[None])
        if not isinstance(self.random_state, np.random.RandomState):
            check_number("random_state", self.random_state, 0, 2**32 - 1, integer=True, also=[None])
        sizes: Any = self.hidden_layer_sizes
        if not isinstance(sizes, tuple | list) or not sizes:
            raise ValueError(
                f"hidden_layer_sizes must be a tuple of one or more widths; got {sizes!r}."
            )
        for size in sizes:
            check_number("Each of hidden_layer_sizes", size, 1, integer=True)

    def _fit(self, torch: Any, training: Training) -> None:
        n, d = training.X.shape
        widths = [*map(int, self.hidden_layer_sizes), len(self.classes_)]
        n_weights, b = sum(i * j for i, j in pairwise([d, *widths])), min(n, int(self.batch_size))
        require_memory(
            32 * (n * d + n_weights + b * sum(widths) + 2 * b * b),
            f"Training {n_weights:,} weights on {n:,} rows",
            "Use fewer rows, narrower layers or a smaller batch_size.",
            "Use fewer rows or columns.",
        )
        rows = dense(training.X)
        scaling = scale_to_radius(rows, self.radius)
        # A constant column would keep its random weights, and add noise wherever it changed.
        varies = (rows != rows[0]).any(axis=0)
        rows = scaling(rows)[:, varies]

        # Sort the rows, and number the classes as they then appear, so that the random draws
        # do not depend on the order of the input or on the names of the classes.
        order = np.lexsort(rows.T[::-1])
        labels = training.labels[order]
        codes = np.unique(labels, return_index=True)[1].argsort().argsort()
        with np.errstate(over="ignore"):  # Divergence is reported by _train.
            arrays = rows[order].astype(np.float32), codes[labels], training.domains[order]
        alpha = self.alpha if len(self.domains_) > 1 else 0
        coefs, intercepts = self._train(torch, arrays, widths, float(alpha))

        coefs[-1], intercepts[-1] = coefs[-1][:, codes], intercepts[-1][codes]
        first = np.zeros((d, widths[0]), np.float32)
        first[varies] = coefs[0]
        self.coefs_, self.intercepts_ = [first, *coefs[1:]], intercepts
        *hidden, last = (
            (dense(coef), dense(bias)) for coef, bias in zip(self.coefs_, intercepts, strict=True)
        )
        self._hold((scaling, *(Layer(*layer) for layer in hidden)), LinearHead(*last))

    def _train(
        self, torch: Any, arrays: Sequence[Array], widths: list[int], alpha: float
    ) -> tuple[list[Array], list[Array]]:
        """Return the layers' weights and biases. numpy makes every random draw."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        n, d = arrays[0].shape

        def tensor(values: Array) -> Any:
            return torch.from_numpy(values.astype(np.float32))

        coefs = [  # Glorot's initialisation
            tensor(rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)))
            for shape in pairwise([d, *widths])
        ]
        intercepts = [tensor(np.zeros(width)) for width in widths]
        weights = [weight.requires_grad_() for weight in coefs + intercepts]
        optimiser = _Adadelta(weights, float(self.learning_rate))

        self.loss_curve_ = []
        for _ in range(self.n_epochs):
            losses = []
            for chosen in np.array_split(rng.permutation(n), -(-n // self.batch_size)):
                batch = [torch.from_numpy(values[chosen]) for values in arrays]
                kept = rng.random((len(chosen), widths[-2])) >= self.dropout
                mask = tensor(kept / (1 - self.dropout))
                loss = batch_loss(coefs, intercepts, batch, mask, alpha)
                optimiser.step(torch.autograd.grad(loss, weights))
                losses.append(loss.item())
            self.loss_curve_.append(float(np.mean(losses)))
            if not (np.isfinite(losses).all() and all(w.sum().isfinite() for w in weights)):
                raise ValueError("Training diverged. Lower learning_rate, or set a smaller radius.")
        return [w.detach().numpy() for w in coefs], [w.detach().numpy() for w in intercepts]

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_new, n_classes), in the order of `classes_`."""
        return answers_of(self, X).probabilities

    def predict(self, X: Any) -> Array:
        """Return the class of each row, an array of shape (n_new,)."""
        return self._answer(Model.predict, X)
