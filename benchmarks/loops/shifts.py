"""All ten fossil models. One pass for each variance on a grid scores every shift at once.

A pass leaves a row of sums for each sample: the products of the columns u and t and of the data y,
and a determinant as a logarithm and a factor. Variances are searched as log(1 + variance / unit).
"""

import math

import numpy as np

from benchmarks.loops import Loop, compiled, paleo

UU, UT, TT, UY, TY, YY, LOG, FACTOR = range(8)
OU, PUNCTUATION, STASIS_URW, STASIS_GRW, URW_STASIS, GRW_STASIS = range(4, 10)
MINB, GRID, SPACING, STARTS, H = 7, 12, 0.7, 3, 1e-3


@compiled
def _keep(row, uu, ut, tt, uy, ty, yy, logs, factor):
    if factor > 1e100:
        logs, factor = logs + math.log(factor), 1.0
    row[UU], row[UT], row[TT], row[UY], row[TY], row[YY] = uu, ut, tt, uy, ty, yy
    row[LOG], row[FACTOR] = logs, factor
    return logs, factor


@compiled
def _level(y, error, x, rows, first, stop, step):
    """Stasis, summed from one sample towards another."""
    omega, uu, uy, yy, logs, factor = math.expm1(x) * error[0], 0.0, 0.0, 0.0, 0.0, 1.0
    for i in range(first, stop, step):
        w = 1 / (error[i] + omega)
        uu, uy, yy = uu + w, uy + w * y[i], yy + w * y[i] ** 2
        logs, factor = _keep(rows[i], uu, 0, 0, uy, 0, yy, logs, factor * (1 + omega / error[i]))


@compiled
def _forward(y, error, x, links, rows, stop):
    """A Kalman filter. Each link has the state's decay, its step's variance, and u and t."""
    vstep, factor = math.expm1(x) * error[0], 1.0
    variance = su = st = sy = uu = ut = tt = uy = ty = yy = logs = 0.0
    for i in range(stop):
        decay, step, u, t = links[i, 0], links[i, 1], links[i, 2], links[i, 3]
        prior = decay**2 * variance + vstep * step
        w, eu, et, ey = 1 / (prior + error[i]), u - decay * su, t - decay * st, y[i] - decay * sy
        left = error[i] * w
        variance, su, st, sy = prior * left, u - left * eu, t - left * et, y[i] - left * ey
        uu, ut, tt = uu + w * eu * eu, ut + w * eu * et, tt + w * et * et
        uy, ty, yy = uy + w * eu * ey, ty + w * et * ey, yy + w * ey * ey
        logs, factor = _keep(rows[i], uu, ut, tt, uy, ty, yy, logs, factor / left)


@compiled
def _backward(y, error, x, links, rows, first):
    """The walk over each sample and the later ones, in terms of its level a sample before."""
    vstep, factor = math.expm1(x) * error[0], 1.0
    uu = ut = tt = uy = ty = yy = logs = 0.0
    for i in range(len(y) - 1, first - 1, -1):
        gap, w = links[i, 1], 1 / error[i]
        uu, uy, yy = uu + w, uy + w * y[i], yy + w * y[i] ** 2
        widened = 1 + vstep * gap * uu
        c = vstep * gap / widened
        tt, ty, yy = tt - c * ut * ut, ty - c * ut * uy, yy - c * uy * uy
        uu, ut, uy = uu * (1 - c * uu), ut * (1 - c * uu), uy * (1 - c * uu)
        tt, ut, ty = tt + gap * (2 * ut + gap * uu), ut + gap * uu, ty + gap * uy
        logs, factor = _keep(rows[i], uu, ut, tt, uy, ty, yy, logs, factor * widened)


@compiled
def _segment(row, sloped):
    """The deviance, and the level's estimate and precision."""
    uu, uy, yy = row[UU], row[UY], row[YY]
    if sloped:
        lean = row[UT] / row[TT]
        uu, uy, yy = uu - lean * row[UT], uy - lean * row[TY], yy - row[TY] ** 2 / row[TT]
    return row[LOG] + math.log(row[FACTOR]) + yy - uy**2 / uu, uy / uu, 1 / uu


@compiled
def _joined(a, b):
    return a[0] + b[0] + (a[1] - b[1]) ** 2 / (a[2] + b[2])


@compiled
def _adapt(x, walk, links):
    """The links of an Ornstein-Uhlenbeck process, whose alpha is searched like a variance."""
    alpha, remaining = math.expm1(x) + 1e-4, 1.0
    for i in range(len(walk)):
        decay = math.exp(-alpha * walk[i, 1])
        remaining *= decay
        links[i, 0], links[i, 1] = decay, (1 - decay**2) / (2 * alpha)
        links[i, 2], links[i, 3] = remaining, 1 - remaining


@compiled
def _deviance(a, b, model, k, y, design, work):
    (error, walk), (rows, links), n = design, work, len(y)
    if model == OU:
        _adapt(a, walk, links)
        _forward(y, error, b, links, rows, n)
        return _segment(rows[n - 1], True)[0]
    if model >= URW_STASIS:
        _forward(y, error, b, walk, rows, k)
        _level(y, error, a, rows, n - 1, k - 1, -1)
        return _segment(rows[k - 1], model == GRW_STASIS)[0] + _segment(rows[k], False)[0]
    _level(y, error, a, rows, 0, k, 1)
    if model == PUNCTUATION:
        _level(y, error, a, rows, n - 1, k - 1, -1)
        return _segment(rows[k - 1], False)[0] + _segment(rows[k], False)[0]
    _backward(y, error, b, walk, rows, k)
    return _joined(_segment(rows[k - 1], False), _segment(rows[k], model == STASIS_GRW))


@compiled
def _step(a, b, value, given):
    """Newton's, by finite differences. Only OU's two coordinates are much related."""
    east, far = _deviance(a + H, b, *given), _deviance(a + 2 * H, b, *given)
    ga, haa = 2 * east - 1.5 * value - far / 2, abs(far - 2 * east + value) + 1e-15
    gb, hbb, hab = 0.0, 1.0, 0.0
    if given[0] != PUNCTUATION:
        north, far = _deviance(a, b + H, *given), _deviance(a, b + 2 * H, *given)
        gb, hbb = 2 * north - 1.5 * value - far / 2, abs(far - 2 * north + value) + 1e-15
    if given[0] == OU:
        most = 0.999 * math.sqrt(haa * hbb)
        hab = min(max(_deviance(a + H, b + H, *given) - east - north + value, -most), most)
    da = max(min(H * (hab * gb - hbb * ga) / (haa * hbb - hab**2), 1.0), -1.0, -a)
    return da, max(min(-(H * gb + hab * da) / hbb, 1.0), -1.0, -b)


@compiled
def _descend(a, b, *given):
    value = _deviance(a, b, *given)
    for _ in range(20):
        da, db = _step(a, b, value, given)
        gain = value - _deviance(a + da, b + db, *given)
        while gain < -1e-6:
            da, db = da / 3, db / 3
            gain = value - _deviance(a + da, b + db, *given)
        a, b, value = a + da, b + db, value - gain
        if gain < 3e-3:
            break
    return value


@compiled
def _fill(table, rows, side, sloped):
    for k in range(MINB, len(rows) - MINB + 1):
        table[k] = _segment(rows[k - 1 + side], sloped)


@compiled
def _tables(y, design, rows):
    """`_segment` by side of the shift, by stasis, walk or trend, by shift and by variance."""
    (error, walk), n = design, len(y)
    found = np.empty((2, 3, n, GRID, 3))
    for g in range(GRID):
        _level(y, error, g * SPACING, rows, 0, n - MINB, 1)
        _fill(found[0, 0, :, g], rows, 0, False)
        _level(y, error, g * SPACING, rows, n - 1, MINB - 1, -1)
        _fill(found[1, 0, :, g], rows, 1, False)
        for side in range(2):
            if side:
                _backward(y, error, g * SPACING, walk, rows, MINB)
            else:
                _forward(y, error, g * SPACING, walk, rows, n - MINB)
            _fill(found[side, 1, :, g], rows, side, False)
            _fill(found[side, 2, :, g], rows, side, True)
    return found


@compiled
def _valley(values):
    """The lowest grid point, and the depth and place of a parabola through it."""
    at = values.argmin()
    if not 0 < at < GRID - 1:
        return at, 0.0, at * SPACING
    slope = (values[at + 1] - values[at - 1]) / 2
    offset = -slope / (values[at + 1] - 2 * values[at] + values[at - 1])
    return at, -slope * offset / 2, (at + offset) * SPACING


@compiled
def _screen(model, k, tables, line):
    """About the least deviance at a shift, and its two variances."""
    first, second = tables[0, 0, k], tables[1, (model - PUNCTUATION) % 3, k]
    if model >= URW_STASIS:
        first, second = tables[1, 0, k], tables[0, model - STASIS_GRW, k]
    joined = STASIS_URW <= model <= STASIS_GRW
    for g in range(GRID):
        line[g] = first[g, 0] + (second[g, 0] if model == PUNCTUATION else 0.0)
    i, depth, a = _valley(line)
    if model == PUNCTUATION:
        return line[i] - depth, a, 0.0
    for g in range(GRID):
        line[g] = _joined(first[i], second[g]) if joined else first[i, 0] + second[g, 0]
    j, more, b = _valley(line)
    return line[j] - depth - more, a, b


@compiled
def _fit_adaptation(y, design, work):
    (error, walk), (rows, links) = design, work
    least, a, b = 1e300, 0.0, 0.0
    for pull in range(6):
        _adapt(1.0 * pull, walk, links)
        for g in range(0, GRID, 2):
            _forward(y, error, g * SPACING, links, rows, len(y))
            value = _segment(rows[-1], True)[0]
            least, a, b = (value, 1.0 * pull, g * SPACING) if value < least else (least, a, b)
    return _descend(a, b, OU, len(y), y, design, work)


@compiled
def fit(y, design, out):
    (three, own), n = design, len(y)
    constant, y, work = three[-1], y - y.mean(), (np.empty((n, 8)), np.empty((n, 4)))
    paleo.fit(y, three, out[1:OU])
    _level(y, own[0], 0.0, work[0], 0, n, 1)
    out[0] = constant - _segment(work[0][-1], False)[0] / 2
    out[OU] = max(constant - _fit_adaptation(y, own, work) / 2, out[OU - 1])
    tables, line, shifts = _tables(y, own, work[0]), np.empty(GRID), np.full((n, 3), 1e300)
    for model in range(PUNCTUATION, len(out)):
        for k in range(MINB, n - MINB + 1):
            shifts[k] = _screen(model, k, tables, line)
        least = 1e300
        for _ in range(STARTS):
            k = shifts[:, 0].argmin()
            least = min(least, _descend(shifts[k, 1], shifts[k, 2], model, k, y, own, work))
            shifts[k, 0] = 1e300
        out[model] = constant - least / 2


@compiled
def draw(rng, design, y):
    paleo.draw(rng, design[0], y)


def design(table):
    t, ones = table.tt.to_numpy(), np.ones(len(table))
    walk = np.column_stack([ones, np.diff(t, prepend=0), ones, t])
    return paleo.design(table), (1 / table.nn.to_numpy(float), walk)


LOOPS = {"fossil series, ten models": Loop(draw, fit, design)}
