"""The words with which a paper would name the attacks, and state what was simulated."""

from typing import TYPE_CHECKING

from double_oracle.base.settings import Settings
from double_oracle.base.wording import as_title, in_words, listed

from .attacks import Attack
from .classification import Classification, Classifiers
from .data import Bias, Dirichlet, Iid
from .models import Mlp

if TYPE_CHECKING:
    from .game import Federated

# The kinds whose usual names are not just their own words.
_NAMES = {
    "BadNets": "BadNets",
    "ConstrainAndScale": "Constrain-and-scale",
    "FangKrum": "Fang (Krum)",
    "FangMedian": "Fang (median)",
    "LookAhead": "Look-ahead",
    "MinMax": "Min-Max",
    "MinSum": "Min-Sum",
    "RuleTailored": "Rule-tailored",
    "TrustAligned": "Trust-aligned",
    "ByClient": "by their own clients",
    "Cifar10": "CIFAR-10",
    "Cnn": "a CNN",
    "EmnistBalanced": "EMNIST Balanced",
    "FashionMnist": "Fashion-MNIST",
    "Mnist": "MNIST",
    "Npz": "data from a file",
    "ResNet18": "a ResNet-18",
    "SmallMnist": "MNIST digits pooled to 14 by 14 pixels",
}


def family(attack: Attack) -> str:
    return as_title(_name(attack))


def setting(game: "Federated") -> str:
    task, rounds = game.task, f"An episode is one federated training of {game.rounds} rounds."
    momentum = (
        " An honest client sends a running average of its updates, "
        f"with a momentum of {game.momentum:g}."
    ) * (game.momentum > 0)
    if not (isinstance(task, Classification) and isinstance(data := game.federation, Classifiers)):
        return rounds + momentum
    steps = "one SGD step" if task.local_steps == 1 else f"{task.local_steps} SGD steps"
    return (
        f"{rounds} It trains {_name(task.model)} on {_name(task.data)}, of which "
        f"{data.shards.sizes.sum():,} examples are split {_name(task.split)}. In a round a client "
        f"takes {steps} on {task.batch_size:,} examples, at a learning rate of "
        f"{task.learning_rate:g}.{momentum} The server holds a root set of {task.root_size:,} "
        f"examples. Another {task.validation_size:,} are validation data, and held-out episodes "
        f"are measured on {len(data.test.labels):,} test examples."
    )


def _name(item: Settings) -> str:
    match item:
        case Mlp(hidden=()):
            return "a linear model"
        case Mlp(hidden=hidden):
            return f"an MLP with {listed([*map(str, hidden)])} hidden units"
        case Iid():
            return "iid among the clients"
        case Dirichlet(alpha=alpha):
            return f"among the clients by a Dirichlet distribution with alpha = {alpha:g}"
        case Bias(q=q):
            return f"among groups of clients, with a bias of q = {q:g} toward each group's class"
    kind = item.kind or type(item).__name__
    return _NAMES.get(kind) or in_words(kind)
