"""`with quantscope.observe(net) as seen:`"""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from quantscope._core import Dump, Error, Histogram

if TYPE_CHECKING:
    from quantscope import _caffe2


class Observation:
    """A handle on running observers. Its data stays readable after it detaches."""

    def __init__(self, native: _caffe2.Observation) -> None:
        self._native = native

    def snapshot(self) -> Dump:
        """Everything counted so far. Of several different nets, the main one."""
        return self._native.snapshot()

    def snapshots(self) -> list[Dump]:
        """One dump for each different net, the main one first."""
        return self._native.snapshots()

    def __getitem__(self, blob: str) -> Histogram:
        """The blob's last write. To look up many, take one snapshot."""
        return self.snapshot()[blob]

    def dump(self, path: str | PathLike[str] | None = None) -> None:
        """Writes everything counted so far, by default to the observation's path."""
        if path is None:
            self._native.dump()
        else:
            self._native.dump(path)

    def reset(self) -> None:
        self._native.reset()

    @property
    def last_error(self) -> str | None:
        """The latest failure in the background, if there was one."""
        return self._native.last_error() or None

    def detach(self) -> None:
        """Stops observing and writes the final dump."""
        self._native.detach()

    def __enter__(self) -> Observation:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def names(one_or_more: str | Sequence[Any]) -> list[str]:
    """Also takes BlobReferences."""
    return [one_or_more] if isinstance(one_or_more, str) else [str(name) for name in one_or_more]


def observe(
    net: Any = None,
    path: str | PathLike[str] | None = None,
    *,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    inputs: Sequence[str] | None = None,
    every_nth_run: int = 1,
    channel_axis: int | None = None,
    statistic: str = "histogram",
    dump_freq: int = -1,
    nbins: int = 2048,
    delimiter: str = " ",
    refresh_seconds: float = 20,
) -> Observation:
    """Gathers a histogram of each input and output of a Caffe2 net while it runs.

    `net` is a core.Net, a NetDef or the name of a net in the current workspace. Nets of that name
    that are created later, in any workspace, are counted with it if their weights are the same.
    None observes every net created from now on. The dump at `path`, if one is given, is kept up to
    date until the observation or the process ends. Other threads may be running the net.
    """
    from quantscope._runtime import native, new_observation, serialize, workspace

    statistics = native.Statistic.__members__
    if statistic not in statistics:
        raise Error(f"statistic is {statistic!r}; allowed are {', '.join(statistics)}")
    observation = new_observation(
        path,
        statistic=statistics[statistic],
        dump_freq=dump_freq,
        nbins=nbins,
        delimiter=delimiter,
        include=names(include),
        exclude=names(exclude),
        inputs=None if inputs is None else names(inputs),
        every_nth_run=every_nth_run,
        channel_axis=channel_axis,
        refresh_seconds=refresh_seconds,
    )
    name = None if net is None else workspace.GetNetName(net)
    observation.attach_to_new_nets(name)
    try:
        if name is not None and (isinstance(net, str) or name in workspace.C.nets()):
            observation.attach(name)
        elif net is not None:
            observation.check_names(serialize(net))
    except BaseException:
        observation.detach()
        raise
    return Observation(observation)
