"""Entry points: the `ztpdist` command, and the steps that Snakemake runs."""

from ztpdist.cli.commands import main

__all__ = ["main"]
