"""The built-in families. Fix any parameter by giving it as a keyword: `normal(sd=1)`."""

from bitsec_jax.models import paleo
from bitsec_jax.models.distributions.beta import beta
from bitsec_jax.models.distributions.binomial import binomial
from bitsec_jax.models.distributions.exponential import exponential
from bitsec_jax.models.distributions.gamma import gamma
from bitsec_jax.models.distributions.laplace import laplace
from bitsec_jax.models.distributions.logistic import logistic
from bitsec_jax.models.distributions.lognormal import lognormal
from bitsec_jax.models.distributions.negative_binomial import negative_binomial
from bitsec_jax.models.distributions.normal import normal
from bitsec_jax.models.distributions.pareto import pareto
from bitsec_jax.models.distributions.poisson import poisson
from bitsec_jax.models.distributions.student_t import student_t
from bitsec_jax.models.distributions.weibull import weibull
from bitsec_jax.models.regression.glm import glm
from bitsec_jax.models.regression.linear import linear
from bitsec_jax.models.regression.mixed import mixed
from bitsec_jax.models.regression.nonlinear import nonlinear
from bitsec_jax.models.regression.segmented import segmented
from bitsec_jax.models.walks import directed_walk, random_walk, stasis

# In the order in which `bitsec models` lists them.
__all__ = [  # noqa: RUF022
    "normal",
    "lognormal",
    "gamma",
    "weibull",
    "exponential",
    "poisson",
    "negative_binomial",
    "logistic",
    "student_t",
    "laplace",
    "beta",
    "pareto",
    "binomial",
    "stasis",
    "random_walk",
    "directed_walk",
    "linear",
    "glm",
    "nonlinear",
    "segmented",
    "mixed",
    "paleo",
]
