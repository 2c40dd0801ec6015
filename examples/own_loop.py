"""Train with the pure functions in a loop of your own, and make the result a model that explains and saves.

python examples/own_loop.py
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from protolens_jax import ProtoLensClassifier
from protolens_jax import functional as pl

BATCH_SIZE = 32


def train(start: ProtoLensClassifier, texts: Sequence[str], labels: Sequence[str], steps: int = 200) -> dict[str, Any]:
    """Train a new class MLP and the weights together, with Lion, and give all the parameters."""
    inputs, counts = start.network_inputs(texts)
    numbers = np.searchsorted(start.classes_, labels)
    # With anchors, each prototype stays the vector of its phrase while the space around it is trained.
    anchors, _ = start.network_inputs([prototype.text for prototype in start.prototypes()])

    key = jax.random.key(0)
    drawn = jax.jit(pl.init, static_argnums=0)(start.network_, key, inputs[:1], counts[:1])
    params = start.params_ | {"leaning": drawn["leaning"]}

    objective = pl.Objective(start.network_)
    optimizer = optax.lion(3e-4)
    state = pl.init_state(params, optimizer, key, anchors=anchors[:, :1])
    rng = np.random.default_rng(0)
    for step in range(steps):
        rows = rng.choice(len(texts), BATCH_SIZE)
        batch = pl.Batch(inputs[rows], jnp.array(counts[rows]), jnp.array(numbers[rows]), weights=jnp.ones(BATCH_SIZE))
        state, terms = pl.train_step(objective, optimizer, state, batch)
        if step % 50 == 0:
            print(f"Step {step}: the cross-entropy is {terms['cross_entropy']:.3f}.")
    return state.params | state.frozen


def make_up_requests(days: Sequence[str]) -> tuple[list[str], list[str]]:
    questions = {
        "billing": ["Can I pay for the {} by card?", "Please send the {}'s invoice.", "What does the {} cost?"],
        "delivery": ["Where is my {} now?", "Please leave the {} next door.", "Has the {} been sent?"],
    }
    openings = ["I ordered on {day}.", "I bought a {thing} on {day}.", "We chose a new {thing} last {day}."]
    things = ["lamp", "desk", "kettle", "rug"]
    texts = []
    labels = []
    for label, of_label in questions.items():
        for day, thing, opening, question in itertools.product(days, things, openings, of_label):
            texts.append(f"{opening.format(day=day, thing=thing)} {question.format(thing)}")
            labels.append(label)
    return texts, labels


if __name__ == "__main__":
    texts, labels = make_up_requests(["Monday", "Tuesday", "Wednesday", "Thursday"])
    held_out = make_up_requests(["Friday"])

    # A first fit chooses the encoder, the windows and the classes.
    start = ProtoLensClassifier(n_prototypes=8).fit(texts, labels)
    params = train(start, texts, labels)
    model = start.with_params(params, texts, labels, validation=held_out)

    model.save("runs/own_loop")
    print(ProtoLensClassifier.load("runs/own_loop").explain(["I bought a chair. Has the courier left yet?"])[0])
