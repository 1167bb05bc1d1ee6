"""nnvitals gradcheck"""

import json
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from nnvitals.cli.output import show
from nnvitals.errors import Error, InputError, storage_errors
from nnvitals.gradients.result import GradientCheck
from nnvitals.gradients.verify import verify_gradient
from nnvitals.paths import user_path
from nnvitals.report.files import PICTURES, check_destination, is_image, save, save_sheet

if TYPE_CHECKING:
    from nnvitals.report.sheets import Sheet


@click.command("gradcheck")
@click.argument("function", metavar="FILE.py:F")
@click.argument("gradient", metavar="FILE.py:GRAD")
@click.option("--at", required=True, metavar="X.npy", help="The point; .npz gives a dict.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the random probes.")
@click.option("--exhaustive", is_flag=True, help="Check each entry of a large input on its own.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "-o", "--output", multiple=True, metavar="FILE", help="Also save as .html, .png, .svg or .pdf."
)
@click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
def gradcheck_command(
    function: str,
    gradient: str,
    at: str,
    seed: int,
    exhaustive: bool,
    as_json: bool,
    output: tuple[str, ...],
    quiet: bool,
) -> None:
    """Check that GRAD is the gradient of F. This runs the files named.

    The exit status is 0 for a pass, and 1 if the check fails or is inconclusive.
    """
    for path in output:
        check_destination(path, PICTURES)
    x = _read_point(user_path(at))
    with _running_users_code():
        f, grad_f = _find_functions(function, gradient)
        result = verify_gradient(f, grad_f, x, seed=seed, exhaustive=exhaustive, progress=not quiet)
        sheet = _sheet(result, f, grad_f, x) if any(map(is_image, output)) else None
    if as_json:  # a claimed NaN or infinity becomes null
        document = asdict(
            result, dict_factory=lambda kept: {k: v for k, v in kept if k != "samples"}
        )
        strict = json.loads(json.dumps(document), parse_constant=lambda _: None)
        click.echo(json.dumps(strict, indent=1))
    else:
        show(result)
    for path in output:
        if sheet and is_image(path):
            save_sheet(sheet, path)
        else:
            save(result, path)
    raise SystemExit(0 if result else 1)


def _sheet(result: GradientCheck, f: Any, grad_f: Any, x: Any) -> "Sheet":
    from nnvitals.gradients.steps import errors_by_step
    from nnvitals.report.pictures.gradients import step_sizes
    from nnvitals.report.sheets import gradient_sheet

    try:
        return gradient_sheet(result, step_sizes(errors_by_step(f, grad_f, x)))
    except InputError:  # no slope, or the wrong shape: the result says so
        return gradient_sheet(result)


def _read_point(path: Path) -> Any:
    with storage_errors(f"read {path}"), path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except Exception as error:  # NumPy passes on those of zipfile, zlib and the tokenizer
            raise InputError(
                f"{path} is not a whole .npy or .npz file of numbers. "
                "Write it with np.save, or with np.savez for several arrays."
            ) from error


def _find_functions(*addresses: str) -> Iterator[Callable[[Any], Any]]:
    namespaces: dict[Path, dict[str, Any]] = {}  # a file runs once, so its functions share state
    for address in addresses:
        file, _, name = address.rpartition(":")
        if not file or not name.isidentifier():
            raise InputError(f"{address!r} names no function. Write it as model.py:loss.")
        with storage_errors(f"read {file}"):
            path = user_path(file).resolve()
            path.open("rb").close()
        if path not in namespaces:
            sys.path.insert(0, str(path.parent))  # as for a script, so that it finds its neighbours
            namespaces[path] = runpy.run_path(str(path))
        if not callable(found := namespaces[path].get(name)):
            raise InputError(f"{file} has no function {name!r} at its top level. Check the name.")
        yield found


@contextmanager
def _running_users_code() -> Iterator[None]:
    """Keep its prints out of the result, and its crashes apart from a failed check."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Error:
        raise
    except SystemExit as error:
        raise InputError(
            'your file exited when it was run. Put its script part under if __name__ == "__main__".'
        ) from error
    except Exception as error:
        ours = Path(__file__).parents[1], Path(np.__file__).parent
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            f" at {frame.filename}, line {frame.lineno}"
            for frame in frames
            if Path(frame.filename).is_file()
            and not any(map(Path(frame.filename).is_relative_to, ours))
        ]
        place = theirs[-1] if theirs else ""
        raise InputError(f"your code raised {type(error).__name__}{place}: {error}") from error
