"""The text of `cate-sweep status`. It is 80 columns wide, but for paths and commands, which are never broken."""

import shlex
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

from cate_sweep.text import escaped
from cate_sweep.watching.record import Curve, Record, RunningPack

BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 80
_ROW = "{:<20} {:>6} {:>9}  {:<20} {}"


def describe(record: Record, folder: Path) -> str:
    """Returns the state of a sweep, its counts, and either its running packs or the way on."""
    lines = [*_wrapped(_heading(record)), *_wrapped(_counts(record))]
    if record.stopped_by:
        lines += _wrapped(f"Stopped by: {record.stopped_by}")
    if record.last_failure:
        lines += _wrapped(f"Last failure: {record.last_failure}")
    if record.state == "running":
        lines += _packs(record)
    elif record.state != "finished":
        lines += _how_to_run_again(record, folder, "To resume it")
    elif record.failed:
        lines += [f"See {folder / 'failures.log'}", *_how_to_run_again(record, folder, "To try them again")]
    else:
        lines += ["To see the results:", f"  cate-sweep summarize {shlex.quote(str(folder))}"]
    return "\n".join(map(escaped, lines))


def _heading(record: Record) -> str:
    name = f"{record.name} (simulated data)" if record.simulated else record.name
    if not (record.process and record.updated):
        return f"{name}: {record.state}"
    place, age = record.process.host, _duration(time.time() - record.updated)
    if record.process.slurm_job:
        place += f" (Slurm job {record.process.slurm_job})"
    if record.state == "running":
        return f"{name}: running on {place}, as of {age} ago"
    if record.state == "killed":
        return f"{name}: killed{'' if record.process.is_gone else ' or suspended'} on {place}, {age} ago"
    return f"{name}: {record.state} on {place}, {age} ago"


def _counts(record: Record) -> str:
    text = f"{record.done:,} of {record.planned:,} trials done"
    if record.diverged:
        text += f" ({record.diverged:,} diverged)"
    text += f", {record.failed:,} failed"
    if record.seconds_left is not None:
        text += f", {'at least' if record.is_searching else 'about'} {_duration(record.seconds_left)} left"
    return f"{text}. Searches will add more trials." if record.is_searching else f"{text}."


def _packs(record: Record) -> Iterator[str]:
    """Yields a table of the running packs."""
    if not record.packs:
        return
    yield ""
    yield _ROW.format("Pack", "Models", "Epoch", "Training loss", "Validation")
    yield from map(_row, record.packs)
    if hidden := record.packs_running - len(record.packs):
        yield f"and {hidden:,} more"
    if any(pack.loss for pack in record.packs):
        note = "Each curve is the median of a pack's models."
        if metrics := sorted({pack.validation.metric for pack in record.packs if pack.validation}):
            note += f" Validation shows {' or '.join(metrics)}."
        yield from _wrapped(note)


def _row(pack: RunningPack) -> str:
    name = escaped(pack.name)
    if len(name) > 20:
        name = f"{name[:9]}..{name[-9:]}"
    epoch = f"{round(pack.share * pack.epochs)}/{pack.epochs}" if pack.epochs else f"{pack.share:.0%}"
    loss = _sparkline(pack.loss) if pack.share else "no report yet"
    return _ROW.format(name, pack.models, epoch, loss, _sparkline(pack.validation)).rstrip()


def _sparkline(curve: Curve | None) -> str:
    """Returns a bar for each point, from the lowest value to the highest, and then the latest value."""
    if not (curve and curve.points):
        return ""
    low, high = min(curve.points), max(curve.points)
    bars = "".join(BARS[round((len(BARS) - 1) * (point - low) / (high - low or 1))] for point in curve.points)
    return f"{bars} {curve.points[-1]:.3g}"


def _how_to_run_again(record: Record, folder: Path, purpose: str) -> list[str]:
    process = record.process
    if not process:
        return [f"{purpose}, run the same command again."]
    if process.arguments is None:
        return [f"{purpose}, call cate_sweep.run again as before."]
    is_here = Path(process.directory) == Path.cwd()
    out = folder if is_here else folder.absolute()
    command = shlex.join(["cate-sweep", "run", *process.arguments, "--out", str(out)])
    if not is_here:
        command = f"cd {shlex.quote(process.directory)} && {command}"
    if process.slurm_job:
        return [f"{purpose}, submit the job again, unless squeue still lists it. It ran:", f"  {command}"]
    return [f"{purpose}:", f"  {command}"]


def _duration(seconds: float) -> str:
    """Returns a time such as "40 s", "12 min" or "3 h 5 min"."""
    if seconds < 100:
        return f"{max(seconds, 0):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours / 24:.0f} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(escaped(text), _WIDTH, subsequent_indent="  ", max_lines=3, break_on_hyphens=False)
