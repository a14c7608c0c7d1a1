"""Stable-Baselines3's PPO as the oracle, for a side of one seat with discrete options.

pip install stable-baselines3 '.[pettingzoo]'
python run_do.py --config examples/sb3_oracle.gin --import examples/patrol.py \\
    --import examples/sb3_oracle.py
"""

from typing import Annotated

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env

import double_oracle as do
from double_oracle.adapters import GymnasiumEnv, GymnasiumStrategy


class PpoPolicy(GymnasiumStrategy, kind="PpoPolicy", configurable=False):
    """PPO's likeliest action. It holds only arrays, so its file is plain data."""

    layers: tuple[tuple[np.ndarray, np.ndarray], ...]

    def predict(self, observations):
        values = observations.reshape(len(observations), -1)
        for depth, (matrix, bias) in enumerate(self.layers):
            values = (np.tanh(values) if depth else values) @ matrix.T + bias
        return values.argmax(axis=1)

    @property
    def label(self):
        return "ppo"


class Ppo(do.Oracle, kind="Ppo"):
    """Proximal policy optimisation, by Stable-Baselines3."""

    steps: Annotated[do.Count, do.Quick(256)] = 4096

    def check(self, game, side):
        controls = game.controls(side)
        discrete = controls and isinstance(controls[0].space, do.Discrete)
        if not discrete or game.seats(side).count > 1:
            raise do.UserError(f"Ppo needs one seat with discrete options, unlike the {side}.")

    def respond(self, request):
        seed = request.seed % 2**31
        environments = make_vec_env(lambda: GymnasiumEnv.of(request), n_envs=4, seed=seed)
        model = sb3.PPO("MlpPolicy", environments, n_steps=64, seed=seed, device="cpu")
        returns = {}
        while model.num_timesteps < self.steps:
            model.learn(256, reset_num_timesteps=False)
            if episodes := model.ep_info_buffer:
                returns[model.num_timesteps] = np.mean([episode["r"] for episode in episodes])

        linear = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
        strategy = PpoPolicy(
            control=environments.get_attr("control")[0],
            layers=[(x.weight.numpy(force=True), x.bias.numpy(force=True)) for x in linear],
        )
        return do.Response(strategy=strategy, curves={"training": do.Curve.of(returns)})
