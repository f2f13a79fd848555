"""Transforms from intensities to the features that a method sees."""

from dataclasses import dataclass

import numpy as np

from ..messages import listing

METHODS = ("robust", "log_unit", "arcsinh", "none")


@dataclass(frozen=True)
class Transform:
    """`gain * f(clip((x - offset) / cofactor, low, high))`, with one number per marker in each array."""

    method: str
    offset: np.ndarray
    cofactor: np.ndarray
    low: np.ndarray
    high: np.ndarray
    gain: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the features of cells x markers, as a new float32 array."""
        t = np.subtract(x, self.offset, dtype=np.float32)
        if self.method == "none":
            return t
        t /= self.cofactor
        np.maximum(t, self.low, out=t)
        np.minimum(t, self.high, out=t)
        if self.method == "log_unit":
            np.log1p(t, out=t)
            length = np.sqrt(np.einsum("ij,ij->i", t, t))
            t /= np.where(length > 0, length, 1)[:, None]
        else:
            np.arcsinh(t, out=t)
            t *= self.gain
        return t

    def invert(self, t: np.ndarray) -> np.ndarray:
        """Return the intensities that give features `t`; NaN where a feature depends on the whole cell."""
        if self.method == "log_unit":
            return np.full(t.shape, np.nan)
        return np.asarray(
            self.offset + (t if self.method == "none" else self.cofactor * np.sinh(t / self.gain))
        )

    @property
    def needs_nonnegative(self) -> bool:
        """Whether a negative intensity has no meaning under this transform."""
        return self.method == "log_unit"


def negative_error(x: np.ndarray, markers: tuple[str, ...], needed_by: str) -> ValueError:
    """Build the error for negative values in `x`."""
    negative = [name for name, least in zip(markers, x.min(axis=0), strict=True) if least < 0]
    return ValueError(
        f"{needed_by} needs intensities of 0 or more, but {listing(negative, 4)} go below 0, as scaled "
        "data does. Pass layer= with the raw intensities, or use the default method."
    )


def fit_transform(
    x: np.ndarray, method: str, *, cofactor: float = 5.0, winsorize: tuple[float, float] = (0.0, 0.999)
) -> Transform:
    """Fit a transform to a sample of cells."""
    zeros, ones = np.zeros(x.shape[1]), np.ones(x.shape[1])
    if method == "robust":
        arrays = _robust(x)
    elif method == "arcsinh":
        if not (cofactor > 0 and 0 <= winsorize[0] < winsorize[1] <= 1):
            raise ValueError(
                f"cofactor={cofactor} and winsorize={winsorize} make no transform. Pass a cofactor above 0 "
                "and two rising quantiles from 0 to 1."
            )
        low, high = np.quantile(x, winsorize, axis=0) / cofactor
        # A sample's extremes are not the data's, and a rare marker must not be cut down to nothing.
        high = np.where((winsorize[1] < 1) & (high > low), high, np.inf)
        arrays = (zeros, cofactor * ones, low if winsorize[0] > 0 else -np.inf * ones, high, ones)
    else:
        arrays = (zeros, ones, -np.inf * ones, np.inf * ones, ones)
    return Transform(method, *(np.asarray(values, np.float32) for values in arrays))


def _robust(x: np.ndarray) -> tuple[np.ndarray, ...]:
    low, high = np.quantile(x, [0.01, 0.999], axis=0)
    high = np.where(high > low, high, x.max(axis=0))
    span = np.where(high > low, high - low, 1)
    bend = np.full(x.shape[1], 15.0)
    return low, span / bend, 0 * bend, 1.5 * bend, 1 / np.arcsinh(bend)
