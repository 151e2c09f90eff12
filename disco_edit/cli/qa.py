"""`disco-edit qa`."""

from pathlib import Path

from disco_edit import options
from disco_edit.cli.console import note, print_answer_scores, track
from disco_edit.datasets.questions import read_questions
from disco_edit.evaluation import results
from disco_edit.evaluation.jobs import QuestionJob


@options.with_groups()
def qa(job: QuestionJob) -> None:
    """Answer questions about passages that may contradict the model, and score the answers."""
    job.chosen(questions := job.read(read_questions, job.data_file))

    from disco_edit.evaluation.questions.task import QuestionTask
    from disco_edit.evaluation.runner import Runner

    tasks = {name: QuestionTask(own, questions) for name, own in job.by_decoder().items()}
    if summaries := Runner(note, track).run(tasks):
        print_answer_scores(summaries, f"{job.model} on {Path(job.data_file).name}")
        note(f"Saved {results.PREDICTIONS} and {results.SUMMARY} under {job.save_dir}")
