"""A round of the reference CNN on one core, beside the client-by-client version.

The work: ten clients take one SGD step each, on 128 images of 28x28, and Krum picks an update.
"""

import statistics
import sys
import time

import torch
from markdown_table import header, row
from timed_runs import ROOT

from double_oracle.allocator import keep_freed_memory
from double_oracle.executors.threads import one_thread
from double_oracle.games.federated.data import Examples
from double_oracle.games.federated.models import Cnn
from double_oracle.games.federated.rules import Krum
from double_oracle.games.federated.tactics import Order
from double_oracle.luck import Luck

sys.path.append(str(ROOT / "tests"))
import plain_federated

SHAPE, RATE, REPEATS = (1, 28, 28), 0.01, 5


def main():
    keep_freed_memory()
    luck, network, plain = Luck(0, range(1)), Cnn().build(SHAPE, 10), plain_federated.cnn()
    weights = network.initial(luck)
    torch.nn.utils.vector_to_parameters(weights[0].clone(), plain.parameters())
    inputs, labels = torch.randn(10, 128, *SHAPE), torch.randint(10, (10, 128))

    def ours():
        updates = network.sgd_updates(weights, Examples(inputs[None], labels[None]), RATE, luck)
        return Krum().aggregate(updates, Order.of(Krum(), luck.episodes).knobs, None)[0]

    def theirs():
        batches = zip(inputs, labels, strict=True)
        updates = [plain_federated.train(plain, [batch], RATE) for batch in batches]
        return plain_federated.aggregate(Krum(), updates)

    def timed(work):
        began = time.process_time()
        work()
        return time.process_time() - began

    with one_thread():
        # Rounding turns a few ReLUs the other way.
        assert (ours() - theirs()).norm() < 2e-3 * theirs().norm()
        turns = [(timed(ours), timed(theirs)) for _ in range(REPEATS)]
    header("Our seconds a round", "Client by client", "Ours is faster by")
    seconds = (f"{statistics.median(x):.2f}" for x in zip(*turns, strict=True))
    row(*seconds, f"{statistics.median(b / a for a, b in turns):.2f}")


if __name__ == "__main__":
    main()
