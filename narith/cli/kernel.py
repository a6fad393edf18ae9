"""Run papermill on one notebook, in a process of its own: `SOURCE RESULT ERROR PARAMETERS`."""

import json
import logging
import os
import re
import sys
from pathlib import Path

import papermill
from traitlets.config import Config

from narith.runs.pools import follow_parent


def main(source: str, result: str, error: str, parameters: str) -> int:
    follow_parent(os.getppid())  # the kernel in turn follows this process
    logging.disable(logging.WARNING)
    # Sockets in our own folder: no port is opened, and two builds cannot race for one.
    sockets = {"transport": "ipc", "ip": str(Path(result).with_name("kernel"))}
    config = Config(KernelManager=Config(sockets if os.name == "posix" else {}))
    try:
        notebook = papermill.execute_notebook(
            source,
            result,
            json.loads(parameters),
            config=config,
            shutdown_kernel="immediate",
            # Jupyter interrupts a kernel before it ends it, which the kernel would log as an error.
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as failure:
        trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(failure.traceback))
        message = failure.evalue if failure.ename == "NarithError" else trace
    except KeyboardInterrupt:
        return 130
    else:
        # papermill counts an interrupt, or a cell that calls sys.exit, as a success.
        cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source]
        if all(
            cell.execution_count and cell.metadata.papermill["status"] == "completed"
            for cell in cells
        ):
            return 0
        message = "It stopped before its last cell."
    Path(error).write_text(message, "utf-8")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
