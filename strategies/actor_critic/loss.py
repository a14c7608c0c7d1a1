"""The loss that every form of the learner minimises."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .network import Network
from .returns import standard_of
from .segments import Segment

if TYPE_CHECKING:
    from .learner import ActorCritic


def loss_of(
    learner: "ActorCritic", network: Network, segment: Segment, progress: float, *, for_law: bool
) -> tuple[Tensor, dict[str, float]]:
    """The loss, and figures for the learning curves.

    for_law: judge the choices by the team's total reward, instead of each seat's own.
    """
    sight, design = segment.sight, network.design
    thought, policy = segment.policy(network)
    live = segment.live.expand_as(segment.rewards)
    decided = live & sight.acting[:, :-1]

    rewards = segment.rewards.lerp(segment.rewards.mean(dim=0), learner.team_spirit)
    loss, figures = rewards.new_zeros(()), {}
    if form := design.influence:
        influence, own_loss = form.assess(network, thought, segment, policy.gated.detach().exp())
        rewards[: len(influence)] += form.weight_at(progress) * influence
        by_seat = influence[:, segment.live].mean(dim=1).tolist()
        figures = {f"influence of seat {seat}": x for seat, x in enumerate(by_seat, start=1)}
        figures["influence"], loss = sum(by_seat) / len(by_seat), loss + own_loss

    if for_law and thought.team_values is not None:
        rewards, values = segment.rewards.sum(dim=0).expand_as(rewards), thought.team_values
    else:
        values = design.critic.values(network.weights, thought.states)
    returns = learner.returns.of(
        learner.reward_scale * rewards,
        values.detach(),
        discount=learner.discount,
        acting=sight.acting,
        ended=segment.ended,
        cut=segment.cut,
    )
    returns = learner.returns.rescaled(returns, live)
    misses = (returns - values[:, :-1])[live]
    loss = loss + learner.value_weight * torch.nn.functional.huber_loss(misses, 0 * misses.detach())
    if not decided.any():
        return loss, figures

    advantages = (returns - values[:, :-1].detach())[decided]
    taken = policy.gated.gather(-1, segment.choices[..., None])[:, :-1, :, 0][decided]
    # Of the seats' own policies, or the bonus would teach them to undo the law.
    entropy = -(policy.own.exp() * policy.own).sum(dim=-1)[:, :-1][decided].mean()
    bonus = learner.reward_scale * learner.entropy * (1 - learner.cooling * min(progress, 1))
    centre, spread = standard_of(advantages)
    # The bonus is scaled too, or noisy rewards would make it count for more.
    gain = (((advantages - centre) * taken).mean() + bonus * entropy) / (spread + bonus)
    return loss - gain, figures | {"entropy": float(entropy.detach())}
