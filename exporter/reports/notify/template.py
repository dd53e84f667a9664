"""The text of a message about a job: ours, or the site's."""

import re
import string
from pathlib import Path
from typing import NamedTuple

from exporter.core.errors import ConfigError, excerpt
from exporter.core.text import decode_text

_MAX_BYTES = 64 * 1024
PLACEHOLDERS = (
    *("cluster", "job", "name", "user", "account", "partition", "nodes", "rule", "headline", "finding", "gpus"),
    *("since", "duration", "gpu_hours", "advice"),
)
DEFAULT = """\
$headline

Hello $user,

$finding

  Job     $job ($name)
  GPUs    $gpus
  Since   $since ($duration)
  Lost    $gpu_hours GPU-hours so far

$advice

  To look closer:  cluster-exporter job $job
  To cancel it:    scancel $job

If all is as you intend, please ignore this message. It will not be repeated.
"""


class Template(NamedTuple):
    subject: string.Template
    text: string.Template


def _split(text: str) -> Template:
    """The first line is the subject."""
    subject, _, body = "\n".join(line.rstrip() for line in re.split(r"\r*\n|\r", text)).partition("\n")
    return Template(string.Template(subject.strip()), string.Template(body.strip("\n") + "\n"))


def load_template(path: Path | None) -> Template:
    if not path:
        return _split(DEFAULT)
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"notify.template: cannot read {path} ({error.strerror}): check the path") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path}: a template may have 64 KiB at most: check that this is the right file")
    template = _split(text := re.sub(r"(?i)\Asubject:", "", decode_text(data).rstrip("\x1a").strip()))
    if not all(part.template.strip() for part in template):
        raise ConfigError(f"{path}: write the subject on the first line, and the message below it")
    for found in string.Template.pattern.finditer(text):
        if not found["escaped"] and (found["named"] or found["braced"]) not in PLACEHOLDERS:
            raise ConfigError(
                f"{path}: {excerpt(text[found.start() :].split()[0], 40)} is not a placeholder: write $$ for a dollar "
                f"sign, or use one of {', '.join(f'${name}' for name in PLACEHOLDERS)}"
            )
    return template
