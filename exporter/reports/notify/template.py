"""The text of a message about a job: ours, or the site's."""

import re
from pathlib import Path
from string import Template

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


def load_template(path: Path | None) -> Template:
    """Its first line is the subject."""
    if not path:
        return Template(DEFAULT)
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"notify.template: cannot read {path} ({error.strerror}): check the path") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path}: a template may have 64 KiB at most: check that this is the right file")
    text = re.sub(r"(?i)\Asubject:\s*", "", decode_text(data).rstrip("\x1a").strip())
    subject, _, body = "\n".join(line.rstrip() for line in re.split(r"\r*\n|\r", text)).partition("\n")
    if not body.strip():
        raise ConfigError(f"{path}: write the subject on the first line, and the message below it")
    for found in Template.pattern.finditer(text):
        if not found["escaped"] and (found["named"] or found["braced"]) not in PLACEHOLDERS:
            raise ConfigError(
                f"{path}: {excerpt(text[found.start() :].split()[0], 40)} is not a placeholder: write $$ for a dollar "
                f"sign, or use one of {', '.join(f'${name}' for name in PLACEHOLDERS)}"
            )
    return Template(f"{subject}\n{body}\n")
