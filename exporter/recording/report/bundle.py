"""The folder to keep or upload: a recording's files, its report, and a note on what they are."""

import shlex
import shutil
from pathlib import Path

from exporter import __version__
from exporter.core.errors import Failure
from exporter.core.files import replacing
from exporter.recording.analysis.devices import Analysis, analyse
from exporter.recording.report.page import Page
from exporter.recording.storage import manifest
from exporter.recording.storage.columns import CPU_FILE, GPU_FILE
from exporter.recording.storage.files import save_json
from exporter.recording.storage.manifest import Manifest

REPORT = "report.html"

_CONTENTS = {
    REPORT: "the summary and charts; open it in a browser, with or without a network",
    GPU_FILE: "a row for each GPU and sample; _mb is MiB, and an empty cell is not known",
    CPU_FILE: "a row for each sample of the host and the command's processes",
    manifest.NAME: "the command, its exit status, the host, the GPUs and the Slurm request",
    "errors.log": "the reads that failed",
}


def make(recording: Path, run: Manifest | None) -> tuple[Path, Analysis]:
    """Write the bundle and return its folder. May be repeated, and may run while the recording goes on."""
    folder = recording.with_name(f"gpu_monitor_bundle_{recording.name}")
    try:
        folder.mkdir(exist_ok=True)
        for name in (GPU_FILE, CPU_FILE, "errors.log"):
            if (recording / name).exists():
                with (recording / name).open("rb") as source, replacing(folder / name, sync=False) as file:
                    shutil.copyfileobj(source, file)
        if run:
            save_json(folder / manifest.NAME, run)
        analysis = analyse(recording, run)
        with replacing(folder / REPORT, sync=False) as file:
            file.write(Page(analysis).html().encode(errors="replace"))
        contents = "".join(f"- {name}: {what}\n" for name, what in _CONTENTS.items() if (folder / name).exists())
        title = f"{manifest.printable(recording.name)}, bundled by cluster-exporter {__version__}\n"
        (folder / "README.txt").write_text(title + contents, encoding="utf-8")
    except OSError as error:
        retry = f"cluster-exporter monitor finalize {recording.name} --out {shlex.quote(str(recording.parent))}"
        raise Failure(f"cannot write {folder} ({error.strerror}): fix that, then run `{retry}`") from None
    return folder, analysis
