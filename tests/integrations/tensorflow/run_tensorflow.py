"""Makes the pickled calls in one file with real TensorFlow, and pickles the results to another."""

import pickle
import sys
from pathlib import Path

import tensorflow as tf


def evaluate(name, x, arguments, options, order, position):
    """The outputs, then `order` derivatives, of the losses that the test uses too."""
    function = getattr(next(m for m in (tf.nn, tf.math, tf) if hasattr(m, name)), name)
    x = tf.constant(x)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            if order:
                outer.watch(x)
                inner.watch(x)
            outputs = function(*arguments[:position], x, *arguments[position:], **options)
            outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
            if order:
                loss = tf.reduce_sum(outputs[0] * outputs[0] * outputs[0])
        if order >= 1:
            outputs.append(tf.convert_to_tensor(inner.gradient(loss, x)))
            loss = tf.reduce_sum(outputs[-1] * outputs[-1])
    if order == 2:
        outputs.append(tf.convert_to_tensor(outer.gradient(loss, x)))
    return [output.numpy() for output in outputs]


def results_or_error(call):
    try:
        return evaluate(*call)
    except Exception as error:
        return repr(error)


if __name__ == "__main__":
    calls, results = map(Path, sys.argv[1:])
    results.write_bytes(
        pickle.dumps([results_or_error(call) for call in pickle.loads(calls.read_bytes())])
    )
