"""TD3 on Pendulum and DQN on CartPole, beside Stable-Baselines3 on one core.

Both step eight of Gymnasium's own environments, and have the same hidden layers, batch size,
learning rate, discount, steps and updates. Each final policy plays the same 40 fresh episodes.
"""

import time

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from markdown_table import header, row
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise

from double_oracle.executors.threads import one_thread
from double_oracle.game import Episodes, Game, Step
from double_oracle.luck import Luck
from double_oracle.mixture import Mixture
from double_oracle.oracle import Request
from double_oracle.random_play import RandomPlay
from double_oracle.sides import Side
from double_oracle.spaces import Box, Discrete, Seats
from double_oracle.strategies import DQN, TD3
from double_oracle.strategy import Observation, Strategy

DEFENDER, ATTACKER = Side
AT_ONCE, SEEDS, HIDDEN, BATCH, RATE = 8, range(3), [64, 64], 128, 1e-3


class Solo(Game):
    """The defender plays a Gymnasium environment, and the attacker looks on."""

    environment: str

    def seats(self, side):
        if side is ATTACKER:
            return Seats(observation=Box(shape=(1,)), action=Discrete(size=1))
        made = gymnasium.make(self.environment)
        space = made.action_space
        action = Box(shape=(1,), low=-2, high=2) if space.shape else Discrete(size=int(space.n))
        return Seats(observation=Box(shape=made.observation_space.shape), action=action)

    def opening(self, side):
        return [RandomPlay(options=1)]

    def start(self, luck):
        return Played([gymnasium.make(self.environment) for _ in luck.episodes], luck.seeds())


class Played(Episodes):
    def __init__(self, environments, seeds):
        self.environments = environments
        self.seen = np.array([x.reset(seed=n)[0] for x, n in zip(environments, seeds, strict=True)])
        self.ended, self.cut = np.zeros((2, len(seeds)), bool)

    def observe(self, side):
        return Observation(torch.tensor(self.seen)[:, None])

    def step(self, actions):
        rewards, chosen = np.zeros((len(self.seen), 1)), actions[DEFENDER][:, 0].numpy()
        for i in np.flatnonzero(~(self.ended | self.cut)):
            result = self.environments[i].step(chosen[i])
            self.seen[i], rewards[i], self.ended[i], self.cut[i], _ = result
        rewards, done = torch.from_numpy(rewards), torch.tensor(self.ended | self.cut)
        return Step({DEFENDER: rewards, ATTACKER: -rewards}, done, torch.tensor(self.cut))


class Idle(Strategy):
    def start(self, luck):
        return lambda view: None


class Theirs(Strategy):
    model: object

    def start(self, luck):
        def act(view):
            seen = view.observation.features[:, 0].numpy()
            return torch.from_numpy(self.model.predict(seen, deterministic=True)[0])[:, None]

        return act


def ours(learner, settings, **own):
    steps, updates, discount = settings
    oracle = learner(
        steps=steps,
        updates_per_step=updates / AT_ONCE,
        discount=discount,
        hidden=HIDDEN,
        batch_size=BATCH,
        learning_rate=RATE,
        episodes_at_once=AT_ONCE,
        search=None,
        checkpoints=1,
        choosing_episodes=1,
        **own,
    )
    return lambda request: oracle.respond(request).strategy


def theirs(learner, settings, **own):
    steps, updates, discount = settings

    def train(request):
        model = learner(
            "MlpPolicy",
            make_vec_env(request.game.environment, AT_ONCE, request.seed),
            policy_kwargs={"net_arch": HIDDEN},
            batch_size=BATCH,
            learning_rate=RATE,
            gamma=discount,
            train_freq=1,
            gradient_steps=updates,
            seed=request.seed,
            device="cpu",
            **own,
        )
        return Theirs(model=model.learn(steps))

    return train


# Steps, updates for each step of all the environments, and the discount.
PENDULUM, CART_POLE = (32_000, 2, 0.98), (48_000, 2, 0.99)
NOISE = NormalActionNoise(np.zeros(1), np.full(1, 0.2))
EXPLORING = {"exploration_fraction": 0.5, "exploration_final_eps": 0.03}
CASES = {
    "Pendulum-v1": (
        ours(TD3, PENDULUM),
        theirs(sb3.TD3, PENDULUM, action_noise=NOISE, tau=0.01),
    ),
    "CartPole-v1": (
        ours(DQN, CART_POLE),
        theirs(sb3.DQN, CART_POLE, tau=0.02, target_update_interval=AT_ONCE, **EXPLORING),
    ),
}


def measured(train, environment, seed):
    opponent = Mixture.of(ATTACKER, [Idle()], [1])
    request = Request(
        game=Solo(environment=environment), side=DEFENDER, opponent=opponent, seed=seed
    )
    began = time.process_time()
    strategy = train(request)
    return time.process_time() - began, request.scores(strategy, Luck(99, range(40))).mean()


def main():
    header("Task", "Our seconds", "Theirs", "Ours is faster by", "Our returns", "Theirs")
    for name, sides in CASES.items():
        with one_thread():
            found = np.array([[measured(x, name, seed) for x in sides] for seed in SEEDS])
        seconds = np.median(found[..., 0], axis=0)
        returns = (", ".join(f"{x:.0f}" for x in side) for side in found[..., 1].T)
        row(name, *(f"{x:.1f}" for x in seconds), f"{seconds[1] / seconds[0]:.1f}", *returns)


if __name__ == "__main__":
    main()
