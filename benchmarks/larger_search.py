"""The fitted attacks with several times their usual effort. --import adds them to a suite."""

from double_oracle.games.federated.attacks import LookAhead, Planner


class PatientLookAhead(LookAhead, kind="PatientLookAhead"):
    horizon: int = 25
    effort: int = 10
    label = "patient-look-ahead"


class PatientPlanner(Planner, kind="PatientPlanner"):
    sweeps: int = 32
    renewal: int = 1
    step: float = 0.25
    label = "patient-planner"
