"""Whether the data single out a law: by its rivals, its residuals, and rows beyond those it saw."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from narith.discovery.laws import Law
from narith.discovery.levenberg import FLOOR, Array, Data, Problem
from narith.discovery.search import PATTERN, SOME, Found, Search

CLEAR = 3  # nats: the lead, odds of 20 to 1, by which a law must beat a rival
PLAIN = (0, 0.5, 1, 2)  # weights that surprise nobody
MOST_CONSTANTS = 6  # with more, a formula can mimic any smooth curve
STEEP = 8  # as an exponent
APART = 4  # typical errors: two laws that differ by this much are not the same law


def ranking(search: Search) -> list[Found]:
    """The laws to choose among. If none explains the residuals, a far shorter one may lead.

    That is so where a true law has a small systematic error, as numerical derivatives do.
    """
    laws, most = search.found, constants(search.found[0])
    close = [i for i, found in enumerate(laws) if found.fit.sigma[0] < 1e-3] or [0]
    short = min(close, key=lambda i: constants(laws[i]))
    mimic = search.unexplained or laws[0].fit.free.sum() > MOST_CONSTANTS
    return (
        laws[short:] if mimic and 2 * constants(laws[short]) < most and not search.exact else laws
    )


def beyond(x: Array) -> Array:
    """Rows with one input at a time moved out of its range, by up to the width of that range."""
    low, high = x.min(0), x.max(0)
    steps = np.array([0.1, 0.3, 1])[:, None]
    # A positive input may have to stay so, and is divided instead.
    below = np.where(low >= 0, low / (1 + 2 * steps), low - steps * (high - low))
    moved = np.stack([high + steps * (high - low), below], 1).reshape(-1, x.shape[1])
    middle = np.sort(x, 0)[len(x) // 2]
    return np.array([np.where(one, row, middle) for row in moved for one in np.eye(len(low))])


def parting(best: Found, rival: Found, data: Data) -> Array | None:
    """The nearest row beyond the data at which two laws disagree, if there is one."""
    x = beyond(data.x)
    plain = Data(data.x, data.y, data.knee)  # rows beyond the data have no error bars
    f, g = (plain.warp(found.law.predict(x)[0])[0] for found in (best, rival))
    typical = best.fit.sigma[0] * data.unit * (np.median(data.bars) if data.knee == math.inf else 1)
    apart = abs(f - g) > max(APART * typical, 10 * FLOOR * abs(f).max())
    return x[apart.argmax()] if apart.any() else None


def constants(found: Found) -> int:
    """Those that were fitted, and those rounded to a number that nobody would have foretold."""
    return int((found.fit.free | ~np.isin(abs(found.fit.theta), PLAIN)).sum())


def score(found: Found, n: int) -> float:
    """A description that is kinder to rivals: it gives no credit for a lucky rounding."""
    weights = np.count_nonzero(found.fit.theta)
    return found.fit.nats[0] + constants(found) * math.log(n + 30) + weights / 2


def _same_form(one: Law, other: Law) -> bool:
    alike = one.shape == other.shape and one.W.shape == other.W.shape
    return alike and np.allclose(np.sort(one.W, 0), np.sort(other.W, 0), 0.05, 0.2)


def rivals(best: Found, others: Sequence[Found], data: Data) -> list[tuple[Found, Any]]:
    """Up to three laws of other forms that do about as well, each with a row where it parts."""
    kept: list[tuple[Found, Any]] = []
    for other in sorted(others, key=lambda found: round(score(found, data.n), 2)):
        behind = score(other, data.n) - score(best, data.n)
        close = behind < CLEAR - 1 or (behind + other.nats - best.nats) / 2 < CLEAR
        shown = [best, *(rival for rival, _ in kept)]
        new = not any(_same_form(other.law, found.law) for found in shown)
        if close and new and all(parting(found, other, data) is not None for found in shown):
            kept.append((other, parting(best, other, data)))
    return kept[:3]


def surprise(best: Found, data: Data) -> float:
    """By how many standard errors a fit to the inner rows misses the outermost fifth."""
    ranks = data.x[:, best.law.used].argsort(0, kind="stable").argsort(0)
    order = np.argsort(abs(ranks - (data.n - 1) / 2).max(1, initial=0), kind="stable")
    inner, outer = np.split(order, [data.n - max(data.n // 5, 2)])
    part = Data(data.x[inner], data.y[inner], data.knee, np.broadcast_to(data.bars, data.n)[inner])
    fit = Problem(best.stack, part).fit(best.fit.theta, best.fit.free, 20)
    f, J = best.stack.jacobian(fit.theta, data.x, 1, fit.free[0])
    r, slope = data.residuals(f)
    J = np.nan_to_num(J[0] * np.reshape(slope, (-1, 1)), posinf=0, neginf=0)
    J /= np.linalg.norm(J, axis=0) + 1e-300
    leverage = np.square(J[outer] @ np.linalg.pinv(J[inner])).sum(1)
    typical = fit.sigma[0] * part.unit / data.unit
    return float(np.median(abs(r[0, outer]) / np.sqrt(1 + leverage)) / typical)


def doubt(search: Search, best: Found) -> str:
    """Why the best law is only an approximation, or nothing."""
    exponents = (best.fit.free & best.stack.exponent).sum()
    if search.pattern(best, 2 * SOME) > PATTERN + 0.5:
        return "its residuals follow a pattern"
    if best.fit.free.sum() > MOST_CONSTANTS or exponents > (
        1 if best.stack.terms > 1 else math.inf
    ):
        return "it has so many fitted constants that it could mimic another law"
    steep = (abs(best.law.W[:, : search.d]) > STEEP).any(0)
    if not search.exact and (np.ptp(search.rows.x, axis=0) < search.rows.x.min(0))[steep].any():
        return "over so narrow a range, so steep a power may stand for an exponential"
    if surprise(best, search.data(best.knee, SOME + 1, scaled=False)) > APART:
        return "fitted to the inner rows, it misses the outermost"
    return ""
