"""Where the names of Paddle's inner modules are in Oarlock."""

# For each path, the modules whose public names it offers; ``module:a,b`` offers only those two.
# A path that is one of Oarlock's public modules gains these names when they are first asked for.
HOMES: dict[str, str] = {}

# Paths whose last part is also the name of a function beside them, which must stay the function.
SHADOWED = ("amp.auto_cast",)


def _below(package: str, modules: str, homes: str) -> None:
    HOMES.update({f"{package}.{name}": homes for name in modules.split()})


_below("amp", "auto_cast grad_scaler", "amp")
HOMES["nn.layer"] = "nn"
_below(
    "nn.layer",
    "activation common container conv distance layers loss norm pooling rnn transformer vision",
    "nn",
)
_below(
    "distribution",
    """bernoulli beta binomial categorical cauchy chi2 continuous_bernoulli dirichlet distribution
    exponential exponential_family gamma geometric gumbel independent kl laplace lkj_cholesky
    lognormal multinomial multivariate_normal normal poisson student_t transformed_distribution
    uniform""",
    "distribution",
)
