"""Replanning and tracking together. `Pilot` and the simulator both drive through this."""

from collections import deque

from drivepolicy.control.bicycle import STEP, CarState, Control
from drivepolicy.control.execution import Execution, PlanQueue
from drivepolicy.control.reference import Reference
from drivepolicy.control.tracker import Tracker
from drivepolicy.world.scene import MOTION_SPAN, motion_between
from drivepolicy.world.trajectory import Trajectory


class Controller:
    """It starts at time zero. At each step: `update`, `submit` if it `wants_plan`, `control`."""

    def __init__(self, execution: Execution, car: CarState) -> None:
        self.time, self.car, self._elapsed = 0.0, car, STEP
        self.reference: Reference | None = None  # what the latest control followed
        self._queue, self._tracker = PlanQueue(execution, car), Tracker()
        self._odometry = deque([(0.0, car.speed, float(car.pose[2]))])  # time, speed and yaw

    def update(self, time: float, car: CarState) -> None:
        self.time, self.car, self._elapsed = time, car, round(time - self.time, 6)
        self._odometry.append((time, car.speed, float(car.pose[2])))
        while self._odometry[1][0] < time - MOTION_SPAN + 1e-6:
            self._odometry.popleft()

    @property
    def motion(self) -> tuple[float, float]:
        """Acceleration and yaw rate over the last `MOTION_SPAN`."""
        return motion_between(self._odometry[0], self._odometry[-1])

    @property
    def wants_plan(self) -> bool:
        return self._queue.wants_plan(self.time)

    def submit(self, plan: Trajectory) -> None:
        """Take a plan that was made from the present pose."""
        self._queue.submit(Reference.of(plan, self.time, self.car.pose, self.car.vehicle.scale))

    def control(self) -> Control:
        self.reference = self._queue.reference(self.time)
        return self._tracker.control(self.reference, self.car, self.time, self._elapsed)

    def brake(self) -> Control:
        """Stop, whatever the plan says, and ask for a new plan as soon as one can be made."""
        self.reference = None
        self._queue.clear()
        return self._tracker.control(None, self.car, self.time)
