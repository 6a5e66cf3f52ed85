"""Where the names of Paddle's inner modules are in Oarlock."""

_CORE = "base.core _inner.core _inner.buffers:frombuffer device:is_compiled_with_xpu"
_FRAMEWORK = (
    "_inner.framework base framework"
    " :get_default_dtype,set_default_dtype,no_grad,set_grad_enabled,is_grad_enabled,save,load,seed"
)
_IMAGES = "_inner.helpers:_is_numpy_image,_is_pil_image,_is_tensor_image"

# For each path, the modules whose public names it offers; ``module:a,b`` offers only those two.
# A path that is one of Oarlock's public modules gains these names when they are first asked for.
HOMES: dict[str, str] = {
    "": "_inner.buffers:MmapStorage",
    "_C_ops": "_inner.kernels",
    "_legacy_C_ops": "_inner.legacy_kernels",
    "amp.auto_cast": "amp _inner.helpers:amp_state",
    "base": "_inner.framework:Variable,in_dygraph_mode :ParamAttr utils:require_version",
    "base.core": _CORE,
    "base.data_feeder": "_inner.framework",
    "base.dygraph.base": "base.dygraph _inner.framework :no_grad",
    "base.framework": _FRAMEWORK,
    "base.layer_helper": "_inner.framework:LayerHelper",
    "base.libpaddle": _CORE,
    "common_ops_import": _FRAMEWORK,
    "core": _CORE,
    "dataset.common": "utils.download:md5file vision.datasets.published:DATA_HOME",
    "distributed": "_inner.placements",
    "distributed.fleet.fleet": "distributed.fleet",
    "distributed.fleet.base.role_maker": "distributed.fleet:PaddleCloudRoleMaker",
    "distributed.fleet.base.topology": "distributed.fleet:HybridCommunicateGroup",
    "distributed.fleet.recompute": "distributed.fleet.utils",
    "distributed.fleet.recompute.recompute": "distributed.fleet.utils",
    "distributed.fleet.utils.hybrid_parallel_util": (
        "distributed.data_parallel:fused_allreduce_gradients"
    ),
    "distributed.fleet.utils.log_util": "_inner.helpers:logger",
    "distributed.communication.stream": "distributed.stream",
    "distributed.parallel": "distributed distributed.data_parallel:sync_params_buffers",
    "distributed.parallel.parallel_helper": "_inner.helpers:_is_parallel_ctx_initialized",
    "framework": _FRAMEWORK,
    "framework.core": _CORE,
    "framework.io": _FRAMEWORK,
    "incubate.optimizer": "optimizer:LBFGS",
    "incubate.optimizer.lbfgs": "optimizer:LBFGS",
    "jit": "_inner.programs:ignore_module",
    "jit.api": "jit",
    "nn.functional.flash_attention": "_inner.layers:flash_attention nn.functional",
    "nn.functional.input": "_inner.layers:embedding_renorm_ nn.functional",
    "nn.layer": "nn",
    "nn.layer.layers": "nn _inner.framework:in_declarative_mode,in_to_static_mode",
    "nn.layer.norm": "nn _inner.layers:_BatchNormBase",
    "nn.layer.transformer": "nn _inner.layers:_convert_attention_mask,_convert_param_attr_to_list",
    "pir": "_inner.framework:Value",
    "static": "_inner.programs:name_scope",
    "static.amp": "_inner.programs:fp16_guard",
    "static.io": "static",
    "static.nn": "_inner.programs:spectral_norm,static_pylayer",
    "tensor": "_inner.arrays",
    "utils": "_inner.helpers:assert_same_structure",
    "utils.download": "_inner.helpers:_get_unique_endpoints",
    "vision": "vision.transforms vision.models vision.datasets",
    "vision.datasets.folder": """vision.datasets
        vision.datasets.folders:IMG_EXTENSIONS,default_loader""",
    "vision.transforms.functional": _IMAGES,
}

# Paths whose last part is also the name of a function beside them, which must stay the function.
SHADOWED = (
    "amp.auto_cast",
    "distributed.communication.reduce",
    "distributed.fleet.recompute.recompute",
    "vision.models.alexnet",
    "vision.models.googlenet",
)

# The files of these packages. Each offers all the public names of its package.
_FILES = {
    "amp": "grad_scaler",
    "autograd": "py_layer",
    "distributed": "collective communication communication.group communication.reduce",
    "distribution": """bernoulli beta binomial categorical cauchy chi2 continuous_bernoulli
        dirichlet distribution exponential exponential_family gamma geometric gumbel independent kl
        laplace lkj_cholesky lognormal multinomial multivariate_normal normal poisson student_t
        transformed_distribution uniform""",
    "io": "dataloader dataloader.batch_sampler dataloader.dataset dataloader.sampler reader",
    "metric": "metrics",
    "nn": """decode layer.activation layer.common layer.container layer.conv layer.distance
        layer.loss layer.pooling layer.rnn layer.vision""",
    "nn.functional": "activation common conv extension loss norm pooling vision",
    "nn.initializer": "assign constant initializer kaiming normal orthogonal uniform xavier",
    "optimizer": "adadelta adagrad adamax adamw lamb momentum rmsprop sgd",
    "vision": "image",
    "vision.datasets": "cifar flowers mnist voc2012",
    "vision.models": """alexnet densenet googlenet inceptionv3 lenet mobilenetv1 mobilenetv2
        mobilenetv3 resnet shufflenetv2 squeezenet vgg""",
    "vision.transforms": "transforms",
}
HOMES |= {f"{home}.{file}": home for home, files in _FILES.items() for file in files.split()}
