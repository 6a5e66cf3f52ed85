"""Loss layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops.classification import adaptive_log_probabilities
from oarlock.nn import functional as F
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "AdaptiveLogSoftmaxWithLoss",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HSigmoidLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "RNNTLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class BCELoss(FunctionLayer):
    """Applies `functional.binary_cross_entropy`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(F.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(FunctionLayer):
    """Applies `functional.binary_cross_entropy_with_logits`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.binary_cross_entropy_with_logits,
            weight=weight,
            reduction=reduction,
            pos_weight=pos_weight,
        )


class CosineEmbeddingLoss(FunctionLayer):
    """Applies `functional.cosine_embedding_loss`."""

    def __init__(self, margin: float = 0, reduction: str = "mean", name: str | None = None) -> None:
        if not -1 <= margin <= 1:
            raise ValueError(f"margin must lie in [-1, 1], like a cosine, but is {margin}.")
        super().__init__(F.cosine_embedding_loss, margin=margin, reduction=reduction)


class CrossEntropyLoss(FunctionLayer):
    """Applies `functional.cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.cross_entropy,
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            soft_label=soft_label,
            axis=axis,
            use_softmax=use_softmax,
            label_smoothing=label_smoothing,
        )


class GaussianNLLLoss(FunctionLayer):
    """Applies `functional.gaussian_nll_loss`."""

    def __init__(
        self,
        full: bool = False,
        epsilon: float = 1e-6,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(F.gaussian_nll_loss, full=full, epsilon=epsilon, reduction=reduction)


class HingeEmbeddingLoss(FunctionLayer):
    """Applies `functional.hinge_embedding_loss`."""

    def __init__(
        self, margin: float = 1.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(F.hinge_embedding_loss, margin=margin, reduction=reduction)


class KLDivLoss(FunctionLayer):
    """Applies `functional.kl_div`."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(F.kl_div, reduction=reduction, log_target=log_target)


class L1Loss(FunctionLayer):
    """Applies `functional.l1_loss`."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(F.l1_loss, reduction=reduction)


class MarginRankingLoss(FunctionLayer):
    """Applies `functional.margin_ranking_loss`."""

    def __init__(
        self, margin: float = 0.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(F.margin_ranking_loss, margin=margin, reduction=reduction)


class MSELoss(FunctionLayer):
    """Applies `functional.mse_loss`."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(F.mse_loss, reduction=reduction)


class MultiLabelMarginLoss(FunctionLayer):
    """Applies `functional.multi_label_margin_loss`."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(F.multi_label_margin_loss, reduction=reduction)


class MultiLabelSoftMarginLoss(FunctionLayer):
    """Applies `functional.multi_label_soft_margin_loss`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(F.multi_label_soft_margin_loss, weight=weight, reduction=reduction)


class MultiMarginLoss(FunctionLayer):
    """Applies `functional.multi_margin_loss`."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.multi_margin_loss, p=p, margin=margin, weight=weight, reduction=reduction
        )


class NLLLoss(FunctionLayer):
    """Applies `functional.nll_loss`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(F.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction)


class PoissonNLLLoss(FunctionLayer):
    """Applies `functional.poisson_nll_loss`."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-8,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.poisson_nll_loss, log_input=log_input, full=full, epsilon=epsilon, reduction=reduction
        )


class RNNTLoss(FunctionLayer):
    """Applies `functional.rnnt_loss`."""

    def __init__(
        self,
        blank: int = 0,
        fastemit_lambda: float = 0.001,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.rnnt_loss, blank=blank, fastemit_lambda=fastemit_lambda, reduction=reduction
        )


class SmoothL1Loss(FunctionLayer):
    """Applies `functional.smooth_l1_loss`."""

    def __init__(
        self,
        reduction: str = "mean",
        delta: float = 1.0,
        is_huber: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(F.smooth_l1_loss, reduction=reduction, delta=delta, is_huber=is_huber)


class SoftMarginLoss(FunctionLayer):
    """Applies `functional.soft_margin_loss`."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(F.soft_margin_loss, reduction=reduction)


class TripletMarginLoss(FunctionLayer):
    """Applies `functional.triplet_margin_loss`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.triplet_margin_loss,
            margin=margin,
            p=p,
            epsilon=epsilon,
            swap=swap,
            reduction=reduction,
        )


class TripletMarginWithDistanceLoss(FunctionLayer):
    """Applies `functional.triplet_margin_with_distance_loss`."""

    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.triplet_margin_with_distance_loss,
            distance_function=distance_function,
            margin=margin,
            swap=swap,
            reduction=reduction,
        )


class CTCLoss(FunctionLayer):
    """Applies `functional.ctc_loss`."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(F.ctc_loss, blank=blank, reduction=reduction, zero_infinity=zero_infinity)

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        tensors = log_probs, labels, input_lengths, label_lengths
        return super().forward(*tensors, norm_by_times=norm_by_times)


class HSigmoidLoss(Layer):
    """A hierarchical sigmoid, with a weight for each inner node of a tree of classes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_classes, nodes = num_classes, num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        return F.hsigmoid_loss(
            input, label, self._num_classes, self.weight, self.bias, path_table, path_code
        )


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax in which each cluster of rarer classes, between `cutoffs`, has fewer weights."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or cutoffs[0] <= 0 or self.cutoffs != sorted(set(self.cutoffs)):
            raise ValueError(f"cutoffs must rise strictly, between 1 and {n_classes - 1}.")
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        outputs = self.head_size = cutoffs[0] + len(cutoffs)
        self.head_weight = self.create_parameter([in_features, outputs], weight_attr)
        self.head_bias = self.create_parameter([outputs], head_bias and bias_attr, is_bias=True)
        self.tail_weights = []
        for number, (start, stop) in enumerate(zip(self.cutoffs, self.cutoffs[1:]), 1):
            width = int(in_features // div_value**number)
            shapes = [in_features, width], [width, stop - start]
            tail = [self.create_parameter(shape, weight_attr) for shape in shapes]
            self.tail_weights.append(tail)
            for position, weight in enumerate(tail):
                self.add_parameter(f"tail_{number - 1}_{position}", weight)

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probability of every class."""
        return adaptive_log_probabilities(
            input, self.head_weight, self.tail_weights, self.head_bias
        )

    def predict(self, input: Tensor) -> Tensor:
        """Return the most probable class of each sample."""
        return self.log_prob(input).argmax(-1)
