"""DQN as the schemes that mix Q-values need it."""

from dataclasses import replace

from double_oracle.oracle import Oracle, Request, Response

from ..dqn import DQN, Greedy


class QLearning(Oracle):
    """Always answers with a Q-network, never a constant, and always through the same control."""

    learner: DQN

    def respond(self, request: Request) -> Response:
        control = self.learner.controls_for(request)[0]
        course = self.learner.course(replace(request, control=control))
        course.train(request, self.learner.steps)
        return course.response(
            [x for x in course.checkpoints.values() if isinstance(x.strategy, Greedy)]
        )
