"""Periodic memory: a cell's previous state is averaged over recent steps and past periods."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from rnncast.networks.layers.cells import Cell, State


class PeriodicMemoryCell(Cell):
    """Wraps any cell. The state is a ring buffer of the cell's past states and a step counter."""

    cell: Cell
    periods: int = eqx.field(static=True)  # k
    period: int = eqx.field(static=True)  # Δt
    window: int = eqx.field(static=True)  # Δw

    def _compute_lags(self) -> np.ndarray:
        """Return lags [k + 1, Δw]: a trailing window, then one centred on every seasonal lag."""
        offsets = np.arange(self.window) - self.window // 2
        seasonal_lags = [cycle * self.period + offsets for cycle in range(1, self.periods + 1)]
        return np.stack([np.arange(1, self.window + 1), *seasonal_lags])

    def initial(self) -> State:
        flat, _ = ravel_pytree(self.cell.initial())
        return jnp.zeros((self._compute_lags().max() + 1, len(flat))), jnp.int32(0)

    def read(self, x: Array) -> Array:
        return self.cell.read(x)

    def step(self, state: State, read: Array) -> tuple[State, Array]:
        ring, t = state
        lags = self._compute_lags()
        # Steps before the start are left out of their window, and empty windows out of the mean.
        exists = lags <= t
        window_weights = exists / jnp.maximum(exists.sum(axis=1, keepdims=True), 1)
        weights = (window_weights / jnp.maximum(exists.any(axis=1).sum(), 1)).reshape(-1)
        ring, rows = _gather_ring_rows(ring, (t - lags.reshape(-1)) % len(ring))
        _, unravel = ravel_pytree(self.cell.initial())
        next_state, output = self.cell.step(unravel((weights[:, None] * rows).sum(axis=0)), read)
        ring = jax.lax.dynamic_update_index_in_dim(
            ring, ravel_pytree(next_state)[0], t % len(ring), 0
        )
        return (ring, t + 1), output


@jax.custom_vjp
def _gather_ring_rows(ring: Array, indices: Array) -> tuple[Array, Array]:
    """Return `ring` and `ring[indices]`.

    Passing `ring` through lets its gradient accumulate in place. JAX's default rule would allocate
    a zero buffer at every step, at a cost that grows with the period.
    """
    return ring, ring[indices]


_gather_ring_rows.defvjp(
    lambda ring, indices: ((ring, ring[indices]), indices),
    lambda indices, gradients: (gradients[0].at[indices].add(gradients[1]), None),
)
