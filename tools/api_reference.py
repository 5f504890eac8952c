"""Writes docs/api.md from the docstrings: python -m tools.api_reference"""

import inspect
import pydoc
from enum import Enum
from pathlib import Path
from typing import Any

import docstring_parser

PAGE = Path(__file__).parents[1] / "docs/api.md"
# Each name is in `drivepolicy`, and is followed by those of its members that users call.
SECTIONS = {
    "Functions": [
        "open_dataset",
        "convert",
        "generate",
        "show",
        "fit",
        "load_planner",
        "evaluate",
        "score",
        "audit",
        "drive",
        "predict",
        "export",
        "api.keywords.SamplingSettings",
        "api.keywords.PlannerSettings",
        "load_segmenter",
        "models.segmenter.Segmenter segment",
        "InputError",
    ],
    "Results": [
        "api.results.Results to_frame to_dict to_text",
        "api.results.ClosedLoopResults success_rate score",
        "api.results.OpenLoopResults l2 score",
        "api.results.AuditResults",
        "api.results.Predictions",
        "api.results.Written",
    ],
    "Datasets": [
        "data.dataset.SceneDataset samples only find",
        "data.dataset.Sample id scene observe",
        "DriveLog",
        "CameraLog",
    ],
    "Planners": [
        "Planner reset plan",
        "Needs",
        "Observation images",
        "world.observation.PastFrame",
        "Command",
        "Trajectory at",
        "Rig projections",
        "ExtraInput",
        "WorldState to_ego",
        "world.boxes.Boxes",
        "world.roadmap.RoadMap",
        "world.roadmap.Signal",
        "world.route.Route junctions",
        "world.route.Passage",
        "geometry.polyline.Polyline point_at project",
    ],
    "Textured images": ["render_textured", "look_of", "render.textured.views.Views", "Label"],
    "Driving": [
        "Pilot step reset",
        "Control",
        "Vehicle scale scaled",
        "evaluation.environment.DrivingEnv",
    ],
    "Training": [
        "PolicyModule prepare planner save_policy load_from_checkpoint",
        "DrivingData train_set",
        "training.closed_loop.ClosedLoop",
        "Dagger",
        "Augmentation",
        "data.augmentation.pipeline.Example",
    ],
    "Networks": [
        "models.part.Part",
        "models.part.Encoder forward features tokens masks",
        "models.part.Head plan loss samples probabilities",
        "models.part.Inputs",
        "models.part.Tokens",
        "models.part.masked_mean",
        "models.state.StateTokens",
        "models.codec.Codec unfold fold",
        "models.codec.ResidualCodec",
        "models.bev.BevEncoder",
        "models.cameras.CameraEncoder",
        "models.ipm.IpmEncoder",
        "models.photo.PhotoEncoder",
        "models.state.StateEncoder",
        "models.act.ActHead",
        "models.diffusion.DiffusionHead",
        "models.flow.FlowHead",
        "models.regression.RegressionHead",
    ],
    "Scenarios": [
        "sim.places.any_section",
        "sim.town.streets.Section half_width",
        "sim.places.on_open_road",
        "sim.places.at_junction",
        "sim.places.Road other_lanes offset_of",
        "sim.stage.Stage limit happens add_driver add_walker add_prop add_traffic clear_props "
        "arrival",
        "sim.traffic.actors.random_body",
        "sim.traffic.actors.Body",
        "sim.traffic.actors.Cue",
        "world.boxes.Kind",
    ],
}


def reference() -> str:
    parts = [
        "# API reference",
        "This page is made from the docstrings by `python -m tools.api_reference`. Import a name "
        "without a dot from `drivepolicy`, and any other from the module of `drivepolicy` that it "
        "shows. [Python](python.md) and [Extending](extending.md) show them in use.",
    ]
    for title, entries in SECTIONS.items():
        parts.append(f"## {title}")
        for path, *members in map(str.split, entries):
            found = pydoc.locate(f"drivepolicy.{path}")
            parts += [f"### `{path}`", *_describe(found)]
            for member in members:
                name = f"{path.rpartition('.')[2]}.{member}"
                parts += [f"#### `{name}`", *_describe(getattr(found, member))]
    return "\n\n".join(parts) + "\n"


def _describe(thing: Any) -> list[str]:
    if not thing.__doc__:
        raise SystemExit(f"{thing} has no docstring")
    doc = docstring_parser.parse(inspect.cleandoc(thing.__doc__), docstring_parser.Style.GOOGLE)
    arguments = [x for x in doc.params if x.args[0] == "param"]
    attributes = [x for x in doc.params if x.args[0] == "attribute"]
    parts = [_call(thing, bool(arguments)), (doc.description or "").strip()]
    if isinstance(thing, type) and issubclass(thing, Enum):
        parts.append(f"Its values are {', '.join(f'`{each.name}`' for each in thing)}.")
    for heading, rows in (("argument", arguments), ("attribute", attributes)):
        lines = [f"| `{x.arg_name}` | {' '.join((x.description or '').split())} |" for x in rows]
        parts.append("\n".join([f"| {heading} | |", "|---|---|", *lines]) if rows else "")
    return [part for part in parts if part]


def _call(thing: Any, has_arguments: bool) -> str:
    """The signature without its annotations, for what users call."""
    is_built = isinstance(thing, type) and has_arguments and not issubclass(thing, dict)
    if not (is_built or inspect.isroutine(thing)):
        return ""
    parameters = inspect.signature(thing.__init__ if is_built else thing).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    text = f"{thing.__name__}{inspect.Signature(plain)}"
    text = text.replace("<factory>", "{}").replace("<Command.STRAIGHT: 1>", "Command.STRAIGHT")
    return f"`{text.replace(repr(pydoc.locate('drivepolicy.models.codec.Codec')), 'Codec')}`"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
