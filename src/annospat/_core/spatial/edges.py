"""Ripley's isotropic weight in a rectangle: 1 over the share of a circle that lies inside it.

Each function takes the circle's radius, and the distances from its centre to the nearest edges.
"""

import numpy as np

from .compiled import formula

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LEAST_SHARE = np.float32(0.01)
# A least-squares fit of arccos(t) / (pi sqrt(1 - t)) on 0..1. It gives shares to within 5e-7.
_C0, _C1, _C2, _C3, _C4, _C5 = np.array(
    [0.4999996, -0.06827901, 0.0279525, -0.01425625, 0.0060967, -0.00135568], np.float32
)


@formula
def _beyond(edge: np.float32, radius: np.float32) -> np.float32:
    """Return the share of a circle that lies beyond a straight edge."""
    u = (radius - edge) * (_ONE / radius)
    t = _ONE - u
    share = np.sqrt(u) * (_C0 + t * (_C1 + t * (_C2 + t * (_C3 + t * (_C4 + t * _C5)))))
    return share if edge < radius else _ZERO


@formula
def _beyond_both(first: np.float32, second: np.float32) -> np.float32:
    """Return the share that lies beyond both edges of a corner, from the shares beyond each."""
    both = (first + second - _HALF) * _HALF
    return both if both > _ZERO else _ZERO


@formula
def inverse_share(share: np.float32) -> np.float32:
    """Return the weight for a share that can be seen. Weights stop at 100."""
    return _ONE / (share if share > _LEAST_SHARE else _LEAST_SHARE)


@formula
def by_edge(edge: np.float32, radius: np.float32) -> np.float32:
    """Return the weight where one edge is in reach."""
    return _ONE / (_ONE - _beyond(edge, radius))


@formula
def in_corner(edge_x: np.float32, edge_y: np.float32, radius: np.float32) -> np.float32:
    """Return the weight where two edges that meet are in reach."""
    a, b = _beyond(edge_x, radius), _beyond(edge_y, radius)
    return _ONE / (_ONE - a - b + _beyond_both(a, b))


@formula
def among_four(
    edge_x: np.float32, edge_y: np.float32, width: np.float32, height: np.float32, radius: np.float32
) -> np.float32:
    """Return the weight where any edge may be in reach."""
    a, b = _beyond(edge_x, radius), _beyond(edge_y, radius)
    c, d = _beyond(width - edge_x, radius), _beyond(height - edge_y, radius)
    corners = _beyond_both(a, b) + _beyond_both(a, d) + _beyond_both(c, b) + _beyond_both(c, d)
    return inverse_share(_ONE - a - b - c - d + corners)
