"""One self-contained HDF5 file for each drive. docs/data.md describes the layout."""

import hashlib
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import shapely

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.base.files import write_bytes
from drivepolicy.data.columns import Columns, columns_of, scene_of
from drivepolicy.world.scene import Scene

FORMAT_VERSION = 1
_PHOTOS, _PHOTO_CHECKSUMS = "photos", "photo_checksums"
# A damaged file can fail anywhere in HDF5, or give arrays that make no scene.
_DAMAGE = OSError, LookupError, RuntimeError, TypeError, ValueError, shapely.GEOSException


@dataclass(frozen=True, eq=False)
class SceneHeader:
    """Enough to list a scene's samples without reading the rest."""

    path: Path
    version: tuple[int, int]  # the file's time stamp and size
    name: str
    split: str
    cameras: tuple[str, ...]
    sample_ids: tuple[str, ...]
    has_photo: np.ndarray  # [keyframe, camera]
    time_left: np.ndarray  # [keyframe]: seconds until the drive ends
    has_dagger_labels: bool
    has_map: bool
    has_boxes: bool
    start_time: float | None  # as in `Scene`
    drive_id: str | None  # likewise
    content: str  # as `content_of` gives it
    stamp: str | None  # of all that a converter made it from

    @property
    def span(self) -> tuple[float, float]:
        """Of the scene on its source's clock, or from zero if that is not known."""
        start = self.start_time or 0.0
        return start, start + float(self.time_left[0])

    @property
    def identities(self) -> tuple[str, ...]:
        """What the scenes of one drive have in common, under any name."""
        return (self.content,) if self.drive_id is None else (self.drive_id, self.content)


def content_of(world_from_ego: np.ndarray) -> str:
    """Tells scenes apart by the way that the ego went, to the millimetre."""
    millimetres = np.rint(1000 * world_from_ego[:, :2, 3]).astype("<i8")
    return hashlib.sha256(millimetres.tobytes()).hexdigest()[:16]


def write_scene(
    path: Path, scene: Scene, photos: Mapping[tuple[int, int], bytes], stamp: str | None = None
) -> None:
    """`photos` holds a JPEG for each (keyframe, camera) that has one."""
    columns = columns_of(scene)
    if photos:
        columns[_PHOTO_CHECKSUMS] = np.zeros(scene.keyframes.has_photo.shape, np.uint32)
        for place, jpeg in photos.items():
            columns[_PHOTO_CHECKSUMS][place] = zlib.crc32(jpeg)
    attributes = {"name": scene.name, "split": scene.split, "drive_id": scene.drive_id}
    jpegs = {f"{_PHOTOS}/{keyframe}/{camera}": x for (keyframe, camera), x in photos.items()}
    write_columns(path, columns, attributes | {"stamp": stamp}, jpegs)


def write_columns(
    path: Path,
    columns: Columns,
    attributes: Mapping[str, str | None],
    jpegs: Mapping[str, bytes] | None = None,
) -> None:
    # In memory, since HDF5 crashes the process when a write to disk fails.
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs.update({key: value for key, value in attributes.items() if value is not None})
        file.attrs.update(checksum=checksum_of(columns), format_version=FORMAT_VERSION)
        for key, value in columns.items():
            if isinstance(value, tuple):
                file.create_dataset(key, data=list(value), dtype=h5py.string_dtype())
            else:
                large = np.size(value) > 2000
                file.create_dataset(key, data=value, compression="gzip" if large else None)
        for key, jpeg in (jpegs or {}).items():
            file[key] = np.frombuffer(jpeg, np.uint8)
    write_bytes(path, content.getbuffer())


def fingerprint(scene: Scene) -> str:
    """Equal for scenes that would be stored alike, to six decimals.

    The last bits of numpy's trigonometry can depend on where an array lies in memory.
    """
    rounded = {
        key: x.round(6) + 0.0 if isinstance(x, np.ndarray) and x.dtype == float else x  # no -0.0
        for key, x in columns_of(scene).items()
    }
    return f"{scene.name} {scene.split} {scene.drive_id} {checksum_of(rounded)}"


def checksum_of(columns: Columns) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(columns.items()):
        content = (
            "\0".join(value).encode() if isinstance(value, tuple) else np.asarray(value).tobytes()
        )
        digest.update(key.encode() + content)
    return digest.hexdigest()


def read_scene(path: Path) -> Scene:
    with _open(path) as file:
        name, split, drive_id = file.attrs["name"], file.attrs["split"], file.attrs.get("drive_id")
        return scene_of(_columns(file), name, split, drive_id)


def read_columns(path: Path) -> Columns:
    with _open(path) as file:
        return _columns(file)


def read_attributes(path: Path) -> dict[str, Any]:
    with _open(path) as file:
        return dict(file.attrs)


def _columns(file: h5py.File) -> Columns:
    columns: Columns = {}
    for name in file.keys() - {_PHOTOS}:
        if isinstance(item := file[name], h5py.Group):
            columns |= {f"{name}/{key}": _value(column) for key, column in item.items()}
        else:
            columns[name] = _value(item)
    if (wanted := file.attrs.get("checksum")) is not None and wanted != checksum_of(columns):
        raise ValueError("its checksum fails")
    return columns


def read_header(path: Path) -> SceneHeader:
    with _open(path) as file:
        times, status = file["ego/times"][()], path.stat()
        return SceneHeader(
            path=path,
            version=(status.st_mtime_ns, status.st_size),
            name=file.attrs["name"],
            split=file.attrs["split"],
            cameras=_value(file["rig/names"]),
            sample_ids=_value(file["keyframes/tokens"]),
            has_photo=_value(file["keyframes/has_photo"]),
            time_left=times[-1] - times[file["keyframes/frames"][()]],
            has_dagger_labels="advice" in file,
            has_map="map" in file,
            has_boxes="boxes" in file,
            start_time=float(file["start_time"][()]) if "start_time" in file else None,
            drive_id=file.attrs.get("drive_id"),
            content=content_of(file["ego/world_from_ego"][()]),
            stamp=file.attrs.get("stamp"),
        )


def read_jpegs(path: Path, keyframe: int, cameras: Sequence[int]) -> list[np.ndarray]:
    with _open(path) as file:
        jpegs = [file[f"{_PHOTOS}/{keyframe}/{camera}"][()] for camera in cameras]
        if (checksums := file.get(_PHOTO_CHECKSUMS)) is not None:
            wanted = checksums[keyframe][list(cameras)]
            if wanted.tolist() != [zlib.crc32(jpeg) for jpeg in jpegs]:
                raise ValueError(f"the checksum of a photo of keyframe {keyframe} fails")
        return jpegs


def read_photo_checksums(path: Path) -> set[int]:
    with _open(path) as file:
        if _PHOTO_CHECKSUMS in file:
            return set(file[_PHOTO_CHECKSUMS][()].ravel().tolist()) - {0}
        keyframes = file.get(_PHOTOS, {}).values()
        return {zlib.crc32(jpeg[()]) for keyframe in keyframes for jpeg in keyframe.values()}


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    try:
        # Files are replaced whole and never changed, so locks would only trouble network drives.
        with h5py.File(path, "r", locking=False) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} has scene format {version}, but this drivepolicy reads up to "
                    f"{FORMAT_VERSION}; upgrade drivepolicy"
                )
            yield file
    except NewerFormatError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not a readable scene file ({error}); restore it, or delete it and convert "
            "or generate again"
        ) from error


def _value(column: h5py.Dataset) -> Any:
    return tuple(column.asstr()[()]) if column.dtype == object else column[()]
