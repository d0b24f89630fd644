"""What a capable user would write in NumPy and SciPy in place of each procedure.

The models are `baseline.Gaussian`, with their designs factored beforehand.
"""

import numpy as np
from scipy import integrate, special, stats

from benchmarks.baseline import fit_all, study

REPLICATES = 1999


def _differences(pair, y):
    scores = fit_all(pair, y)[1]
    return scores[:, 0] - scores[:, 1]


def _at_estimate(model, y, rng, replicates):
    return model.simulate(rng, model.fit(y[None])[0][0], replicates)


def likelihood_ratio(y, pair, rng, replicates=REPLICATES):
    simulated = _differences(pair, _at_estimate(pair[0], y, rng, replicates))
    return (1 + np.sum(simulated >= _differences(pair, y[None]))) / (1 + replicates)


def williams(y, pair, rng, replicates=REPLICATES):
    return [likelihood_ratio(y, order, rng, replicates) for order in (pair, pair[::-1])]


def cross_fit(y, pair, rng, replicates=REPLICATES):
    simulated = []
    for model in pair:
        params = model.fit(_at_estimate(model, y, rng, replicates))[0]
        noise = rng.standard_normal((replicates, len(y)))
        simulated.append(
            _differences(pair, params[:, :-1] @ model.basis.T + params[:, -1:] * noise)
        )
    both = np.concatenate(simulated)
    order = both.argsort()
    return both[order][np.cumsum(np.where(order < replicates, 1, -1)).argmax()]


def vuong(y, pair, rng, replicates=None):
    terms, scores = [], []
    for model in pair:
        *coefficients, sd = model.fit(y[None])[0][0]
        z = (y - model.basis @ coefficients) / sd
        terms.append(stats.norm.logpdf(z) - np.log(sd))
        # Scaled so that each Hessian is minus the identity.
        scores.append(np.column_stack([model.basis * z[:, None], (z**2 - 1) / np.sqrt(2 * len(y))]))
    joint, squares = np.hstack(scores), len(y) * np.var(terms[0] - terms[1])
    signs = np.repeat([1, -1], [score.shape[1] for score in scores])
    weights = np.linalg.eigvals(joint.T @ joint * signs).real ** 2

    def imhof(u):
        angle = (np.arctan(weights * u).sum() - squares * u) / 2
        return np.sin(angle) / u / np.prod((1 + (weights * u) ** 2) ** 0.25)

    tail = 0.5 + integrate.quad(imhof, 0, np.inf, epsabs=1e-6, full_output=True)[0] / np.pi
    return np.sum(terms[0] - terms[1]) / np.sqrt(squares), tail


def diagnose(y, pair, rng, replicates=REPLICATES):
    model = pair[0]
    data = np.vstack([y, _at_estimate(model, y, rng, replicates)])
    z = data - data @ model.basis @ model.basis.T
    z /= z.std(axis=1, keepdims=True)
    sizes, squares = np.abs(z), z * z
    statistics = [
        sum(np.einsum("ij,ij->i", z[:, lag:], z[:, :-lag]) ** 2 / lag for lag in range(1, 5)),
        (sizes @ model.basis[:, -1]) ** 2 / sizes.var(axis=1),
        (squares * z).sum(axis=1) ** 2 / 6 + (squares * squares - 3).sum(axis=1) ** 2 / 24,
    ]
    return [np.mean(values >= values[0]) for values in statistics]


def estimates(y, pair, rng, replicates=REPLICATES):
    """Nine steps of a search for each limit of each parameter."""
    params = pair[0].fit(y[None])[0][0]
    for index in np.repeat(range(len(params)), 2 * 9):
        refits, scores = fit_all(pair, pair[0].simulate(rng, params, replicates))
        tail = np.mean(refits[0][scores.argmin(axis=1) == 0, index] >= params[index])
    return tail


def smooth(y, pair, rng, replicates=REPLICATES):
    """`strict`, and without the cost of smoothing."""
    return study(pair, y[None], [0.05], "strict", replicates, 0)


def _loglik(model, params, y):
    squares = np.sum((y - params[:, :-1] @ model.basis.T) ** 2, axis=1)
    return -squares / 2 / params[:, -1] ** 2 - len(y) * np.log(np.sqrt(2 * np.pi) * params[:, -1])


def eic(y, model, rng):
    data = _at_estimate(model, y, rng, 128)
    refits, scores = model.fit(data)
    estimate = model.fit(y[None])[0]
    return np.mean(-scores / 2 - _loglik(model, estimate, data) - _loglik(model, refits, y))


def _weighted_draws(y, model, rng, draws):
    """Importance sampling from a t about the estimate, under a normal and exponential prior."""
    *coefficients, sd = model.fit(y[None])[0][0]
    t = rng.standard_t(6, (draws, len(coefficients) + 1))
    sds = sd * np.exp(t[:, -1] / np.sqrt(2 * len(y)))
    params = np.column_stack([coefficients + sd * t[:, :-1], sds])
    loglik = _loglik(model, params, y)
    prior = -np.sum(params[:, :-1] ** 2, axis=1) / 8 - sds + np.log(sds)
    return params, loglik, loglik + prior + 3.5 * np.log1p(t**2 / 6).sum(axis=1)


def marginal(y, model, rng):
    return special.logsumexp(_weighted_draws(y, model, rng, 256)[2])


def dic(y, model, rng):
    params, loglik, log_weights = _weighted_draws(y, model, rng, 512)
    weights = special.softmax(log_weights)
    return -4 * weights @ loglik + 2 * _loglik(model, (weights @ params)[None], y)


def three_normals(y, rng, replicates=999):
    """`strict` for the three normal models, on sufficient statistics and shared noise."""
    n = len(y)

    def score(mean, squares):
        return np.array([squares + n * mean**2, squares + 2, n * np.log(squares / n) + n + 4])

    def simulate(noise, mean, sd):
        means, squares = mean + sd * noise[0], sd**2 * noise[1]
        return means, squares, score(means, squares)

    def delta(scores, j):
        return scores[j] - np.minimum(scores[j - 1], scores[j - 2])

    first, second = (
        (rng.standard_normal(replicates) / np.sqrt(n), rng.chisquare(n - 1, replicates))
        for _ in range(2)
    )
    estimates = np.array([(0, 1), (y.mean(), 1), (y.mean(), y.std())])
    observed = score(y.mean(), n * y.var())
    best, p = observed.argmin(), 0
    from_best = simulate(first, *estimates[best])

    def mean_refit(j, means, squares):
        return np.array([means.mean(), np.sqrt(squares / n).mean() if j == 2 else 1])

    for j in {0, 1, 2} - {best}:
        values = [estimates[j]]
        if j:
            means, squares, scores = simulate(first, *estimates[j])
            won = delta(scores, best) < 0
            values.append(mean_refit(j, *from_best[:2]))
            if won.any():
                values.append(2 * estimates[j] - mean_refit(j, means[won], squares[won]))
        for value in values:
            hits = np.count_nonzero(delta(simulate(second, *value)[2], j) >= delta(observed, j))
            p = max(p, (1 + hits) / (1 + replicates))
    return best, p
