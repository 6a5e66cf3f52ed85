"""Distributions of correlated vectors, and of the correlations themselves."""

from __future__ import annotations

import math

import oarlock as paddle
from oarlock import Tensor, linalg
from oarlock.distribution import helpers
from oarlock.distribution.core import Distribution
from oarlock.distribution.gamma_family import Beta
from oarlock.distribution.helpers import Shape, Values, as_like

__all__ = ["LKJCholesky", "MultivariateNormal"]


def _diagonal(x: Tensor) -> Tensor:
    return x.diagonal(0, -2, -1)


class MultivariateNormal(Distribution):
    """The normal distribution of vectors. Give exactly one of the three matrices."""

    def __init__(
        self,
        loc: Values,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1 or given[0].ndim < 2:
            raise ValueError(
                "Give exactly one of covariance_matrix, precision_matrix and scale_tril, "
                "with at least two axes."
            )
        loc = loc if isinstance(loc, Tensor) else as_like(loc, given[0])
        loc, factor = loc if loc.ndim else loc[None], given[0].astype(loc.dtype)
        if scale_tril is None:
            factor = linalg.cholesky(factor if precision_matrix is None else linalg.inv(factor))
        self.covariance_matrix, self.precision_matrix = covariance_matrix, precision_matrix
        self.loc, self.scale_tril, self.dtype = loc, factor, loc.dtype
        sizes = helpers.joint_shape(loc, _diagonal(factor))
        super().__init__(sizes[:-1], sizes[-1:])

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.loc.expand(self._extend_shape(()))

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self.scale_tril.square().sum(-1).expand(self._extend_shape(()))

    def rsample(self, shape: Shape = ()) -> Tensor:
        draws = helpers.normal(self._extend_shape(shape), self.loc)
        return self.loc + (self.scale_tril @ draws[..., None])[..., 0]

    def _log_volume(self) -> Tensor:
        return _diagonal(self.scale_tril).log().sum(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        return linalg.triangular_solve(self.scale_tril, columns, upper=False).square().sum([-2, -1])

    def entropy(self) -> Tensor:
        return self._for_each(
            self._log_volume() + self.event_shape[0] * (1 + math.log(math.tau)) / 2
        )

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._whitened_square((as_like(value, self.loc) - self.loc)[..., None])
        return -(distance + self.event_shape[0] * math.log(math.tau)) / 2 - self._log_volume()


class LKJCholesky(Distribution):
    """The Cholesky factors of correlation matrices, of density ``det ** (concentration - 1)``.

    `sample_method` is "onion", which draws each row whole, or "cvine", by partial correlations.
    """

    def __init__(
        self, dim: int = 2, concentration: Values = 1.0, sample_method: str = "onion"
    ) -> None:
        if not isinstance(dim, int):
            raise TypeError(f"dim must be an integer, not {dim!r}.")
        if dim < 2 or sample_method not in ("onion", "cvine"):
            raise ValueError("dim must be at least 2, and sample_method 'onion' or 'cvine'.")
        (given,) = helpers.parameters(concentration)
        self.concentration = helpers.checked(given, given > 0, "concentration must be positive.")
        self.dim, self.sample_method, self.dtype = dim, sample_method, given.dtype
        super().__init__(given.shape, (dim, dim))

    def _steps(self) -> Tensor:
        return paddle.arange(self.dim, dtype=self.dtype, device=self.concentration.place)

    def sample(self, sample_shape: Shape = ()) -> Tensor:  # type: ignore[override, unused-ignore]
        """Return draws."""
        return super().sample(sample_shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        sizes, steps = self._extend_shape(shape), self._steps()
        eta, identity = self.concentration[..., None, None], paddle.diag(paddle.ones_like(steps))
        if self.sample_method == "cvine":
            spread = (eta + (self.dim - 2 - steps).clip(0) / 2).expand(sizes)
            partial = (2 * Beta(spread, spread).rsample() - 1).tril(-1)
            logs = (-partial.square().clip(max=1 - paddle.finfo(self.dtype).eps)).log1p()
            return (partial + identity) * ((logs.cumsum(-1) - logs) / 2).exp()
        rows = steps[:, None]
        others = (eta + (self.dim - 1 - rows) / 2).expand([*sizes[:-1], 1])
        share = Beta(rows.clip(1) / 2, others).rsample()
        direction = helpers.normal(sizes, eta).tril(-1)
        length = paddle.where(rows > 0, direction.square().sum(-1, keepdim=True), 1.0)
        rest = paddle.where(rows > 0, 1 - share, 1.0)
        return direction * (share / length).sqrt() + identity * rest.sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        eta, rows = self.concentration[..., None], self._steps()[1:]
        powers = 2 * (eta - 1) + self.dim - 1 - rows
        volumes = (eta + (self.dim - 1 - rows) / 2).lgamma() - (eta + (self.dim - 1) / 2).lgamma()
        logs = _diagonal(as_like(value, eta))[..., 1:].log()
        return (powers * logs - volumes - rows * (math.log(math.pi) / 2)).sum(-1)
