"""95 % confidence intervals for shares and means."""

import math

Z = 1.959964
_T_OF_FEW = (12.7062, 4.3027, 3.1824, 2.7764)

Interval = tuple[float, float]


def t_quantile(freedom: int) -> float:
    """Return the 97.5th percentile of Student's t (Abramowitz and Stegun, 26.7.5)."""
    if freedom <= len(_T_OF_FEW):
        return _T_OF_FEW[freedom - 1]
    terms = (Z, 2.372272, 2.822500, 2.555852, 1.589535)
    return sum(term / freedom**power for power, term in enumerate(terms))


def wilson(share: float, size: float, z: float = Z) -> Interval:
    """Return Wilson's interval for a share that was seen in a sample of this size."""
    if not size:
        return 0, 1
    weight = z * z / size
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return (centre - half if share > 0 else 0), (centre + half if share < 1 else 1)


def hall(mean: float, error: float, skewness: float, freedom: int) -> Interval:
    """Return Student's interval, corrected for the skewness of the mean (Hall 1992)."""

    def bound(t: float) -> float:
        if abs(skewness) > 1e-6:
            t = 3 * (math.cbrt(1 + skewness * (t - skewness / 6)) - 1) / skewness
        return mean - error * t

    return bound(t_quantile(freedom)), bound(-t_quantile(freedom))
