"""`cortmag demo`."""

from pathlib import Path
from typing import Annotated

import typer

from cortmag.cli.console import console


def demo(
    out: Annotated[Path, typer.Option(help="A new or empty folder.")] = Path("cortmag-demo"),
    images: Annotated[
        str, typer.Option(help="A folder, stl10, cifar10, or generated synthetic textures.")
    ] = "synthetic",
) -> None:
    """Run the whole line in minutes, offline: fit V1, warp, train and score."""
    from cortmag.demo import run_demo

    run_demo(out, images, say=console.print)
    console.print(f"Wrote {out / 'results.nc'}. See also fit/fits.png, preview.png and report/.")
