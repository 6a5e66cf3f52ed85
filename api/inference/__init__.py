"""Running an exported model, Paddle's or Oarlock's, with nothing kept for training."""

from oarlock.eager.publishing import publish
from oarlock.inference.config import Config, PlaceType, PrecisionType
from oarlock.inference.handles import DataType, Tensor, get_num_bytes_of_data_type
from oarlock.inference.predictor import (
    Predictor,
    PredictorPool,
    create_predictor,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)

__all__ = [
    "Config", "DataType", "PlaceType", "PrecisionType", "Predictor", "PredictorPool", "Tensor",
    "create_predictor", "get_num_bytes_of_data_type", "get_trt_compile_version",
    "get_trt_runtime_version", "get_version",
]  # fmt: skip

publish(__name__)
