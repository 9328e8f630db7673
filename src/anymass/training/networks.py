"""Training a network with two hidden layers in JAX."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from anymass.arrays import Floats, Ints
from anymass.events.weights import compute_effective_count
from anymass.model.network import Network
from anymass.training.task import TrainingTask, compute_cross_entropy

Parameters = dict[str, Any]

_HIDDEN_WIDTH = 64
_STEPS_PER_CALL = 32
"""The Adam steps in one compiled call. It is constant, so all folds share the compiled code."""
_RELU_SCALE = np.float32(2**20)


@dataclass(frozen=True)
class TrainingConfig:
    """The optimiser's settings and the learning rate schedule.

    The validation loss is evaluated about once an epoch. Training moves to the next of
    `learning_rates` after `early_stopping_rounds` evaluations without improvement, or after
    `max_rounds` in total. `keras_defaults` selects ReLU, Glorot initialisation and Keras's Adam
    settings, with no regularisation and no parameter averaging.
    """

    keras_defaults: bool
    learning_rates: tuple[float, ...]
    early_stopping_rounds: int
    max_rounds: int

    @property
    def adam(self) -> Any:
        if self.keras_defaults:
            return optax.scale_by_adam(eps=1e-7)
        return optax.scale_by_adam(b2=0.99)


DEFAULT_CONFIG = TrainingConfig(
    keras_defaults=False, learning_rates=(6e-3, 2e-3, 7e-4), early_stopping_rounds=4, max_rounds=40
)
PAPER_CONFIG = TrainingConfig(
    keras_defaults=True, learning_rates=(1e-3,), early_stopping_rounds=5, max_rounds=200
)


class _OptimizerState(NamedTuple):
    parameters: Parameters
    averaged_parameters: Any
    adam_moments: Any


def compute_logits(parameters: Parameters, inputs: Any, relu: bool = False) -> Any:
    """Return the logit of `Network` in JAX, for `inputs` of shape (event count, input count)."""
    activation = jax.nn.relu if relu else jax.nn.hard_swish
    hidden = activation(inputs @ parameters["w1"].T + parameters["b1"])
    hidden = activation(hidden @ parameters["w2"].T + parameters["b2"])
    return hidden @ parameters["w3"] + parameters["b3"]


def to_network(parameters: Parameters, relu: bool) -> Network:
    """Convert JAX `parameters` to a `Network`, which always uses the hard swish.

    hard_swish(c·x) / c tends to relu(x) for large c, so with `relu` the layers are rescaled.
    """
    arrays = {name: np.array(value) for name, value in parameters.items()}
    if relu:
        arrays |= {name: arrays[name] * _RELU_SCALE for name in ("w1", "b1", "b2")}
        arrays["w3"] /= _RELU_SCALE
    return Network(**arrays)


@partial(jax.jit, static_argnums=0)
def _run_adam_steps(
    config: TrainingConfig,
    state: _OptimizerState,
    batches: Any,
    learning_rate: float,
    averaging_steps: float,
    effective_count: float,
) -> _OptimizerState:
    """Take one Adam step for each of `batches`, and update the moving average of the parameters.

    The average is exponential, with a time constant of `averaging_steps`.
    """

    def compute_loss(parameters: Parameters, inputs: Any, label: Any, weight: Any) -> Any:
        logit = compute_logits(parameters, inputs, config.keras_defaults)
        cross_entropy = jnp.mean(weight * optax.sigmoid_binary_cross_entropy(logit, label))
        if config.keras_defaults:
            return cross_entropy
        # The penalty is a prior, so it scales as 1 / effective_count. The group lasso drives the
        # weights of uninformative inputs to zero.
        group_lasso = jnp.sqrt(jnp.sum(parameters["w1"] ** 2, axis=0) + 1e-6).sum()
        ridge = jnp.sum(parameters["w2"] ** 2) + jnp.sum(parameters["w3"] ** 2)
        return cross_entropy + (4 * group_lasso + ridge) / effective_count

    def run_step(state: _OptimizerState, batch: Any) -> tuple[_OptimizerState, None]:
        gradient = jax.grad(compute_loss)(state.parameters, *batch)
        updates, moments = config.adam.update(gradient, state.adam_moments)
        parameters = jax.tree.map(
            lambda value, update: value - learning_rate * update, state.parameters, updates
        )
        averaged = optax.incremental_update(
            parameters, state.averaged_parameters, 1 / averaging_steps
        )
        return _OptimizerState(parameters, averaged, moments), None

    final_state, _ = jax.lax.scan(run_step, state, batches)
    return final_state


def _initialize_parameters(input_count: int, rng: np.random.Generator, glorot: bool) -> Parameters:
    parameters = {
        "w1": rng.normal(0, (1 / input_count) ** 0.5, (_HIDDEN_WIDTH, input_count)),
        "b1": np.zeros(_HIDDEN_WIDTH),
        "w2": rng.normal(0, (2 / _HIDDEN_WIDTH) ** 0.5, (_HIDDEN_WIDTH, _HIDDEN_WIDTH)),
        "b2": np.zeros(_HIDDEN_WIDTH),
        "w3": rng.normal(0, 0.1 / _HIDDEN_WIDTH**0.5, _HIDDEN_WIDTH),
        "b3": np.zeros(1),
    }
    if glorot:
        for name, other_width in {"w1": input_count, "w2": _HIDDEN_WIDTH, "w3": 1}.items():
            limit = (6 / (_HIDDEN_WIDTH + other_width)) ** 0.5
            parameters[name] = rng.uniform(-1, 1, parameters[name].shape) * limit
    return {name: value.astype(np.float32) for name, value in parameters.items()}


def _generate_shuffled_rows(rows: Ints, row_count: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield `row_count` indices at a time from an infinite sequence of permutations of `rows`."""
    queue = rows[:0]
    while True:
        while len(queue) < row_count:
            queue = np.concatenate([queue, rng.permutation(rows)])
        yield queue[:row_count]
        queue = queue[row_count:]


def train_network(
    scaled_inputs: Floats, task: TrainingTask, config: TrainingConfig = DEFAULT_CONFIG
) -> Network:
    """Train on `scaled_inputs` of shape (event count, input count).

    The result has the averaged parameters of the round with the lowest validation loss.
    """
    rng = np.random.default_rng(task.seed)
    label = task.is_signal.astype(np.float32)
    weight = (task.weight / task.weight[task.training].mean()).astype(np.float32)
    effective_count = compute_effective_count(task.weight[task.training])
    validation_inputs = np.ascontiguousarray(scaled_inputs[task.validation].T)
    validation_targets = task.is_signal[task.validation], task.weight[task.validation]

    batch_size = 256 if config.keras_defaults or len(task.training) < 300_000 else 1024
    shuffled_rows = _generate_shuffled_rows(task.training, _STEPS_PER_CALL * batch_size, rng)
    calls_per_epoch = len(task.training) / (_STEPS_PER_CALL * batch_size)
    if config.keras_defaults:
        calls_per_round = max(round(calls_per_epoch), 1)
        averaging_steps, min_improvement = 1.0, 0.0
    else:
        calls_per_round = int(np.clip(calls_per_epoch, 2, 64))
        averaging_steps, min_improvement = 2.0 * calls_per_round * _STEPS_PER_CALL, 1e-4

    initial = _initialize_parameters(scaled_inputs.shape[1], rng, glorot=config.keras_defaults)
    state = jax.device_put(_OptimizerState(initial, initial, config.adam.init(initial)))
    best_network, best_loss = to_network(initial, relu=config.keras_defaults), np.inf
    for learning_rate in config.learning_rates:
        rounds_without_improvement = 0
        for _ in range(config.max_rounds):
            for _ in range(calls_per_round):
                rows = next(shuffled_rows).reshape(_STEPS_PER_CALL, batch_size)
                batches = scaled_inputs.take(rows, axis=0), label[rows], weight[rows]
                state = _run_adam_steps(
                    config, state, batches, learning_rate, averaging_steps, effective_count
                )
            network = to_network(state.averaged_parameters, relu=config.keras_defaults)
            logit = network.compute_logit(validation_inputs)
            loss = compute_cross_entropy(logit, *validation_targets)
            has_improved = loss < best_loss * (1 - min_improvement)
            rounds_without_improvement = 0 if has_improved else rounds_without_improvement + 1
            if loss < best_loss:
                best_network, best_loss = network, loss
            if rounds_without_improvement == config.early_stopping_rounds:
                break
    return best_network
