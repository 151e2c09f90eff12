"""The benchmarks' records and their readers."""

from disco_edit.datasets.edits import edits_from_records, read_edits, read_pool
from disco_edit.datasets.questions import read_questions
from disco_edit.datasets.records import Edit
from disco_edit.datasets.swap import swap_answers

__all__ = [
    "Edit",
    "edits_from_records",
    "read_edits",
    "read_pool",
    "read_questions",
    "swap_answers",
]
