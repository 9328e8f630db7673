"""The network of arXiv:2503.20926 as its authors describe it, in Keras on TensorFlow."""

import numpy as np

BATCH_SIZE = 256


def train_keras_network(rows, task, steps_per_call=64):
    """Train on `rows` of shape (event count, input count), with the paper's settings.

    Other settings are Keras's defaults. `steps_per_call` does not affect the result, and 64 is much
    faster than Keras's default of 1.
    """
    import keras

    keras.utils.set_random_seed(task.seed)
    weight = (task.weight / task.weight[task.training].mean()).astype(np.float32)
    training, validation = (
        (rows[indices], task.is_signal[indices].astype(np.float32), weight[indices])
        for indices in (task.training, task.validation)
    )
    training_rows, _, training_weight = training
    mean = np.average(training_rows, axis=0, weights=training_weight)
    variance = np.average((training_rows - mean) ** 2, axis=0, weights=training_weight)
    network = keras.Sequential(
        [
            keras.Input(rows.shape[1:]),
            keras.layers.Normalization(mean=mean, variance=variance),
            keras.layers.Dense(64, "relu"),
            keras.layers.Dense(64, "relu"),
            keras.layers.Dense(1, "sigmoid"),
        ]
    )
    network.compile("adam", "binary_crossentropy", steps_per_execution=steps_per_call)
    network.fit(
        _make_batches(training),
        shuffle=False,
        validation_data=validation,
        validation_batch_size=8192,
        epochs=200,
        callbacks=[keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)],
        verbose=0,
    )
    return network


def _make_batches(arrays):
    """Return a dataset of full batches of `arrays`, which is reshuffled in every epoch."""
    import keras
    import tensorflow as tf

    event_count, tensors = len(arrays[0]), tuple(map(tf.constant, arrays))
    batch_count = event_count // BATCH_SIZE
    rng = np.random.default_rng(keras.random.randint((), 0, 2**31 - 1).numpy())

    def generate_epoch_indices():
        yield rng.permutation(event_count)[: batch_count * BATCH_SIZE].reshape(-1, BATCH_SIZE)

    signature = tf.TensorSpec((batch_count, BATCH_SIZE), tf.int64)
    epochs = tf.data.Dataset.from_generator(generate_epoch_indices, output_signature=signature)
    batches = epochs.unbatch().map(
        lambda indices: tuple(tf.gather(tensor, indices) for tensor in tensors)
    )
    return batches.apply(tf.data.experimental.assert_cardinality(batch_count)).prefetch(64)
