"""Runs, sweeps, results and their statistics. Only training and evaluating load torch."""

from typing import TYPE_CHECKING

from cortmag.lazy import on_first_use

__all__ = [
    "RunFolder",
    "Sweep",
    "collect",
    "compare_with_published",
    "evaluate",
    "final_scores",
    "load_encoder",
    "load_results",
    "plan_sweep",
    "published_table",
    "relate",
    "submit",
    "summarize",
    "train",
    "unstack",
    "write_results",
]

if TYPE_CHECKING:
    from cortmag.experiments.evaluation import evaluate, load_encoder
    from cortmag.experiments.physiology import relate
    from cortmag.experiments.published import compare_with_published, published_table
    from cortmag.experiments.results import collect, load_results, unstack, write_results
    from cortmag.experiments.runs import RunFolder
    from cortmag.experiments.slurm import submit
    from cortmag.experiments.statistics import final_scores, summarize
    from cortmag.experiments.sweeps import Sweep, plan_sweep
    from cortmag.experiments.training import train
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "RunFolder": "runs",
            "Sweep": "sweeps",
            "collect": "results",
            "compare_with_published": "published",
            "evaluate": "evaluation",
            "final_scores": "statistics",
            "load_encoder": "evaluation",
            "load_results": "results",
            "plan_sweep": "sweeps",
            "published_table": "published",
            "relate": "physiology",
            "submit": "slurm",
            "summarize": "statistics",
            "train": "training",
            "unstack": "results",
            "write_results": "results",
        },
    )
