"""Meta-solvers: which mixture the next response is trained against. Nothing here needs torch."""

from double_oracle.meta_solvers.alpha_rank import AlphaRank
from double_oracle.meta_solvers.base import MetaSolver, Nash
from double_oracle.meta_solvers.history import Alternating, SelfPlay, Uniform, WeightedHistory
from double_oracle.meta_solvers.logit import LogitResponse
from double_oracle.meta_solvers.regret_matching import RegretMatching
from double_oracle.meta_solvers.replicator import (
    ProjectedReplicatorDynamics,
    RegularisedReplicatorDynamics,
)

__all__ = [
    "AlphaRank",
    "Alternating",
    "LogitResponse",
    "MetaSolver",
    "Nash",
    "ProjectedReplicatorDynamics",
    "RegretMatching",
    "RegularisedReplicatorDynamics",
    "SelfPlay",
    "Uniform",
    "WeightedHistory",
]
