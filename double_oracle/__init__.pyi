# The public names. Type checkers read this file, and __init__.py imports lazily what it lists.

from .base.checking import Count as Count, Quick as Quick
from .base.errors import UserError as UserError
from .base.luck import Luck as Luck
from .base.sides import Side as Side
from .contract import check_game as check_game
from .core.control import Control as Control
from .core.game import Episodes as Episodes, ExactGame as ExactGame, Game as Game, Step as Step
from .core.mixture import Mixture as Mixture
from .core.oracle import Oracle as Oracle, Request as Request, Response as Response
from .core.random_play import RandomPlay as RandomPlay
from .core.spaces import Box as Box, Discrete as Discrete, Seats as Seats, Subset as Subset
from .core.strategy import Observation as Observation, Strategy as Strategy
from .core.trajectories import record_trajectories as record_trajectories
from .psro.experiment import Escalation as Escalation, Experiment as Experiment, Suite as Suite
from .reporting.html.writing import write_report as write_report
from .results.record import Curve as Curve, Estimate as Estimate
from .results.sampling import Adaptive as Adaptive, Even as Even
from .runs.api import Run as Run, load_config as load_config, play as play
from .runs.audit_api import audit as audit

__version__: str
