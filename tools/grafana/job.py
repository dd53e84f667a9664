"""What did one job hold, and what did it use?"""

from tools.grafana import job_gpus, job_nodes, job_record, job_search
from tools.grafana.board import board, hidden, hidden_list, text_box


def dashboard() -> str:
    return board(
        "job",
        "Job",
        "What did one job hold, and what did it use?",
        [
            text_box("job", "Job id", "As squeue and sacct show it: 7, 7_3 for an array task, or 7+1 for a component."),
            *map(hidden, job_search.HOURS),
            *map(hidden_list, job_search.LISTS),
        ],
        [
            [*job_nodes.figures(), *job_gpus.figures()],
            [job_record.outcome()],
            [job_record.resources()],
            "CPUs and memory",
            [job_nodes.table()],
            job_nodes.graphs(),
            "GPUs of the job",
            [job_gpus.table()],
            *job_gpus.graphs(),
        ],
    )
