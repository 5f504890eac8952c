"""The pictures of an open-loop report."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.figure import Figure

from drivepolicy.data.dataset import Sample
from drivepolicy.evaluation.plans import Plans
from drivepolicy.evaluation.summaries import OpenLoopResult
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.render.sources import RENDERED, ImageSource
from drivepolicy.viz.report import Picture
from drivepolicy.viz.sample import draw_sample
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.trajectory import Trajectory


def error_against_time(results: Sequence[OpenLoopResult]) -> Picture:
    figure, png = Figure((7.0, 3.8), dpi=110, layout="constrained"), io.BytesIO()
    axes, lines = figure.subplots(), []
    for result in results:
        errors = [0.0, *result.error_by_step]
        lines += axes.plot(KEYFRAME_SPACING * np.arange(len(errors)), errors, marker=".")
    # Standing still is so far off that it would flatten the others.
    ends = sorted(max(result.error_by_step, default=0.0) for result in results)
    top = 1.05 * min(ends[-1], 2 * ends[-2:][0]) or 1.0
    axes.set(xlabel="seconds ahead", ylabel="mean error, m", xlim=(0, None), ylim=(0, top))
    axes.grid(alpha=0.3)
    for name, result in zip(axes.legend(lines, ["?"] * len(lines)).texts, results, strict=True):
        name.set(text=result.planner[-60:], parse_math=False)
    figure.savefig(png, format="png")
    samples = results[0].slices["all"].samples
    return Picture(f"Error against time, on {samples} samples", "image/png", png.getvalue())


def worst_samples(
    result: OpenLoopResult, plans: Plans, samples: Sequence[Sample], seen: ImageSource | None
) -> list[Picture]:
    by_id, pictures = {sample.id: sample for sample in samples}, []
    look = seen if seen is not None and seen.is_rendered else RENDERED
    for rank, (sample_id, error) in enumerate(result.worst.items(), 1):
        sample = by_id[sample_id]
        frame = LidarFrame(sample.scene, sample.keyframe)
        paths = np.array([plans.points[sample_id], *plans.candidates.get(sample_id, ())])
        poses = frame.poses_of(frame.path_through(paths) if plans.frame == "ego" else paths)
        chosen, *candidates = (Trajectory(frame.times, each) for each in poses)
        picture = cv2.cvtColor(draw_sample(sample, candidates, chosen, look), cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
        title = f"Worst sample {rank}: {sample.header.name}:{sample.keyframe}, {error:.2f} m off"
        pictures.append(Picture(f"{title} on average", "image/jpeg", jpeg))
    return pictures
