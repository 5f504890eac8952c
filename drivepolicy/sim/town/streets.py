"""A two-way street: a cross-section swept along an axis."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline, integrate_curvature
from drivepolicy.world.roadmap import Marking, Paint

LEFT, RIGHT = 1, -1
PARKING_WIDTH = 2.3  # m: a shoulder at least this wide holds parked cars
_POINT_SPACING = 2.0  # m


@dataclass(frozen=True)
class Section:
    """A street's cross-section, in metres. Change one with `dataclasses.replace`.

    Attributes:
        kerb_side: The side on which traffic keeps: 1 for left and -1 for right.
        lanes: How many there are each way.
        lane_width: That of each.
        median: The width between the two directions.
        shoulder: The width between the outer lane and the kerb. Cars park on one that is wide.
        pavement: The width of each pavement.
        speed_limit: In m/s.
    """

    kerb_side: int
    lanes: int
    lane_width: float
    median: float
    shoulder: float
    pavement: float
    speed_limit: float
    centre_paint: Paint | None
    edge_paint: Paint | None

    @property
    def half_width(self) -> float:
        """Metres from the street's axis to a kerb."""
        return self.median / 2 + self.lanes * self.lane_width + self.shoulder

    def one_way(self) -> "Section":
        """Both directions' lanes lie on top of each other, and traffic keeps to the axis's."""
        return replace(self, median=-self.lanes * self.lane_width)

    @property
    def is_one_way(self) -> bool:
        return self.median < 0

    def offset(self, lane: float) -> float:
        """Of a lane's middle from the axis. Lane 0 is at the kerb."""
        return self.kerb_side * (self.median / 2 + (self.lanes - lane - 0.5) * self.lane_width)


def random_section(rng: np.random.Generator, kerb_side: int, min_lanes: int = 1) -> Section:
    lanes = max(int(rng.choice([1, 2, 3], p=[0.45, 0.4, 0.15])), min_lanes)
    centre_paints = (Paint.YELLOW_SOLID, Paint.WHITE_SOLID, Paint.WHITE_DASHED, Paint.YELLOW_DASHED)
    centre = centre_paints[
        rng.choice(4, p=[0.4, 0.25, 0.2, 0.15] if lanes == 1 else [0.6, 0.4, 0, 0])
    ]
    shoulders = rng.uniform([0.2, 0.8, PARKING_WIDTH], [0.6, 1.8, 2.8])
    return Section(
        kerb_side=kerb_side,
        lanes=lanes,
        lane_width=rng.uniform(3.0, 5.0 if lanes == 1 else 4.2),
        median=rng.uniform(1.0, 5.0) if rng.random() < 0.15 * lanes else 0.0,
        shoulder=rng.choice(shoulders, p=[0.45, 0.2, 0.35]),
        pavement=rng.uniform(1.5, 5.0) if rng.random() < 0.85 else 0.0,
        speed_limit=rng.choice([30, 40, 50]) / 3.6,
        centre_paint=None if lanes == 1 and rng.random() < 0.25 else centre,
        edge_paint=(None, None, Paint.WHITE_SOLID, Paint.WHITE_DASHED)[rng.integers(4)],
    )


@dataclass(frozen=True, eq=False)
class Street:
    axis: Polyline
    section: Section

    def reversed(self) -> "Street":
        return Street(Polyline(self.axis.points[::-1]), self.section)

    def lane_line(self, lane: int) -> Polyline:
        """Of the traffic that runs with the axis."""
        return self.axis.shifted(self.section.offset(lane))

    def strip(self, left: float, right: float) -> shapely.Polygon:
        sides = [self.axis.point_at(self.axis.stations, offset) for offset in (left, right)]
        return shapely.Polygon(np.vstack([sides[0], sides[1][::-1]]))

    def carriageways(self) -> list[shapely.Polygon]:
        outer, inner = self.section.half_width, self.section.median / 2 - 0.3
        if inner < 0:
            return [self.strip(outer, -outer)]
        return [self.strip(outer, inner), self.strip(-inner, -outer)]

    def markings(self) -> list[Marking]:
        section = self.section
        lines = [(0.0, None if section.median else section.centre_paint)]
        for lane in range(section.lanes):
            paint = Paint.WHITE_DASHED if lane else section.edge_paint
            sides = (1,) if lane and section.is_one_way else (1, -1)
            lines += [(side * section.offset(lane - 0.5), paint) for side in sides]
        return [Marking(self.axis.shifted(at), paint) for at, paint in lines if paint is not None]

    def crossing(self, station: float) -> shapely.Polygon:
        half = self.section.half_width
        stations = station + np.array([-1.5, 1.5, 1.5, -1.5])  # it is 3 m wide
        return shapely.Polygon(self.axis.point_at(stations, [half, half, -half, -half]))


def winding_axis(
    rng: np.random.Generator, start: np.ndarray, length: float, min_radius: float
) -> Polyline:
    """Straights and bends. It never turns more than 100° from its start, so it cannot loop."""
    curvatures: list[float] = []
    turned = 0.0
    while len(curvatures) * _POINT_SPACING < length:
        curvatures += [0.0] * int(rng.uniform(0.0, 35.0) / _POINT_SPACING)
        radius = min_radius * rng.uniform(1.0, 2.0) ** 2
        angle = min(rng.uniform(25.0, 70.0) / radius, 1.5) * rng.choice([-1, 1])
        angle *= -1 if abs(turned + angle) > 1.75 else 1
        steps = int(abs(angle) * radius / _POINT_SPACING)
        curvatures += [np.sign(angle) / radius] * steps
        turned += angle
    eased = np.convolve(curvatures, np.ones(5) / 5)[: int(length / _POINT_SPACING)]
    return integrate_curvature(start, eased, _POINT_SPACING)


def joining_curve(start: np.ndarray, end: np.ndarray, spacing: float = _POINT_SPACING) -> Polyline:
    """A cubic Bézier curve from one pose to another, close to an arc where the poses allow one."""
    first, last = (np.array([np.cos(pose[2]), np.sin(pose[2])]) for pose in (start, end))
    chord = end[:2] - start[:2]
    handles = np.full(2, np.linalg.norm(chord) / 3)
    turn = np.arccos(np.clip(first @ last, -1.0, 1.0))
    if turn > 0.6 and (legs := np.linalg.solve(np.column_stack([first, last]), chord)).min() > 0:
        handles = legs * 4 / 3 * np.tan(turn / 4) / np.tan(turn / 2)
    points = [start[:2], start[:2] + handles[0] * first, end[:2] - handles[1] * last, end[:2]]
    t = np.linspace(0.0, 1.0, int(3 * handles.mean() / spacing) + 3)[:, None]
    return Polyline(
        np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ points
    )
