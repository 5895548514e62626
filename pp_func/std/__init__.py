"""Functions for common steps, so that a task needs no Python.

Where one takes `field`, it reads that field of the parsed reply, else finds the name as a template
does. Without `field` it reads this step's reply.
"""

from pp_func.std.chunks import chunk
from pp_func.std.contamination import decontaminate
from pp_func.std.duplicates import dedup
from pp_func.std.exports import export
from pp_func.std.fields import save, set
from pp_func.std.filters import keep
from pp_func.std.measures import measure
from pp_func.std.novelty import novel
from pp_func.std.random_fields import sample
from pp_func.std.retrieval import negatives
from pp_func.std.samples import best, gather, split, vote

__all__ = [
    "best",
    "chunk",
    "decontaminate",
    "dedup",
    "export",
    "gather",
    "keep",
    "measure",
    "negatives",
    "novel",
    "sample",
    "save",
    "set",
    "split",
    "vote",
]
