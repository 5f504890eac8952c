"""Puts a shipped policy into a control loop with `Pilot`.

python examples/own_loop.py

The lines in the loop are all that a real vehicle or another simulator needs. Here, a generated road
and the package's renderer stand in for the cameras, and four lines of kinematics for the vehicle.
Only the stand-ins import from inside the package. For a simulator whose traffic moves, see the
Gymnasium environment.
"""

import math
from dataclasses import replace

import numpy as np

import drivepolicy as dp
from drivepolicy.control.execution import Execution
from drivepolicy.render.views import render_cameras
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Generated

STEP = 0.1  # s


def main() -> None:
    scenario = Generated("recovery", 2, "dev").scenario()
    world, rig = Simulation(scenario, Execution()).state, scenario.rig.fitted((180, 320))
    pilot = dp.Pilot("act-tiny", rig)
    (x, y, yaw), speed = world.pose, world.speed

    for step in range(61):
        station, offset = scenario.route.path.project(np.array([x, y]))
        world = replace(world, pose=np.array([x, y, yaw]), speed=speed, station=station)
        pixels = render_cameras(world, rig)
        images = dict(zip(rig.names, pixels.transpose(0, 2, 3, 1), strict=True))
        control = pilot.step(step * STEP, images, (x, y, yaw), speed, speed_limit=world.speed_limit)

        x += speed * math.cos(yaw) * STEP
        y += speed * math.sin(yaw) * STEP
        yaw += speed * math.tan(control.steering_angle) / pilot.vehicle.wheelbase * STEP
        speed = max(speed + control.acceleration * STEP, 0.0)
        if step % 10 == 0:
            print(f"{step * STEP:.0f} s: {speed:.1f} m/s, {offset:+.2f} m from the lane's middle")


if __name__ == "__main__":
    main()
