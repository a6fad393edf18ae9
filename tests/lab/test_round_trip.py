"""A reader's trip through a real Jupyter server: open, run, change, save, build, open again."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import requests
import websocket

from narith import cli
from narith.files import Project

NAMES = Project(Path(__file__).parents[2]).choose([])


class Server:
    """Makes the requests that JupyterLab makes."""

    def __init__(self, root, url, token):
        self.root, self.url, self.http = root, f"{url}api/", requests.Session()
        self.http.trust_env = False  # no proxy
        self.http.headers["Authorization"] = self.token = f"token {token}"

    def ask(self, method, path, **options):
        response = self.http.request(method, self.url + path, timeout=120, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def open(self, file):
        return self.ask("GET", f"contents/notebooks/{file}?type=notebook")["content"]

    def save(self, file, notebook):
        """JupyterLab adds what it knows of the kernel."""
        spec = self.ask("GET", "kernelspecs")["kernelspecs"]["python3"]["spec"]
        notebook["metadata"]["kernelspec"]["display_name"] = spec["display_name"]
        notebook["metadata"]["language_info"] = {"name": "python", "version": sys.version}
        model = {"type": "notebook", "content": notebook}
        self.ask("PUT", f"contents/notebooks/{file}", json=model)

    def make_newest(self, file):
        """As a build or a `git pull` leaves it: well beyond jupytext's margin of a second."""
        path = self.root / "notebooks" / file
        other = path.with_suffix(".py" if path.suffix == ".ipynb" else ".ipynb")
        os.utime(other, (path.stat().st_mtime - 60,) * 2)

    @contextmanager
    def kernel(self, file):
        """Yields a function that runs a notebook's cells, and returns the first error, if any."""
        wanted = {"path": f"notebooks/{file}", "type": "notebook", "kernel": {"name": "python3"}}
        session = self.ask("POST", "sessions", json=wanted)
        url = f"ws{self.url.removeprefix('http')}kernels/{session['kernel']['id']}/channels"
        header = {"Authorization": self.token}

        def run(cell):
            request = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
            content = {"code": cell["source"], "silent": False, "stop_on_error": False}
            message = {"header": request, "parent_header": {}, "metadata": {}, "content": content}
            channel.send(json.dumps(message | {"channel": "shell"}))
            while (reply := json.loads(channel.recv()))["msg_type"] != "execute_reply":
                pass
            cell.update(outputs=[], execution_count=reply["content"]["execution_count"])
            return reply["content"].get("traceback")

        def run_all(notebook):
            code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
            return next(filter(None, map(run, code)), None)

        connection = websocket.create_connection(url, 300, header=header, http_no_proxy=["*"])
        with closing(connection) as channel:
            yield run_all
        self.ask("DELETE", f"sessions/{session['id']}")

    def tracked(self, *folders):
        files = (path for folder in folders for path in (self.root / folder).rglob("*"))
        return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    root, home = tmp_path_factory.mktemp("a project"), tmp_path_factory.mktemp("jupyter")
    cli.main(["init", str(root)])
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--LabApp.extension_manager=readonly"]
    folders = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("RUNTIME", "CONFIG", "DATA")}
    with subprocess.Popen(command, cwd=root, env=os.environ | folders) as process:
        try:
            while not [*home.glob("jpserver-*-open.html")]:  # written after the JSON
                assert process.poll() is None
                time.sleep(0.1)
            found = json.loads(next(home.glob("jpserver-*.json")).read_text())
            yield Server(root, found["url"], found["token"])
        finally:
            process.terminate()


@pytest.fixture
def server(running, monkeypatch):
    """Each test finds the project as it is shipped."""
    monkeypatch.chdir(running.root)
    before = running.tracked("notebooks", "figures")
    yield running
    for path, data in running.tracked("notebooks", "figures").items():
        if path not in before:
            path.unlink()
        elif data != before[path]:
            path.write_bytes(before[path])


def replace(notebook, old, new):
    cell = next(cell for cell in notebook["cells"] if old in cell["source"])
    cell["source"] = cell["source"].replace(old, new, 1)


def sources(notebook):
    return [cell["source"].strip() for cell in notebook["cells"]]


@pytest.mark.parametrize("name", NAMES)
def test_a_pair_opens_whichever_file_is_newer_and_saves_only_what_changed(server, name):
    script, executed = f"{name}.py", f"{name}.ipynb"
    before = Path("notebooks", script).read_text("utf-8")
    for newer in script, executed:
        server.make_newest(newer)
        notebook = server.open(executed)
        assert sources(notebook) == sources(server.open(script))
        assert any(cell.get("outputs") for cell in notebook["cells"])
    server.save(executed, notebook)
    assert Path("notebooks", script).read_text("utf-8") == before
    replace(notebook, "Run time", "Edited. Run time")
    server.save(executed, notebook)
    saved = Path("notebooks", script).read_text("utf-8")
    assert saved == before.replace("Run time", "Edited. Run time", 1)


def test_a_newer_notebook_with_other_cells_is_still_protected(server):
    path = Path("notebooks/21_copy.ipynb")
    path.write_text(path.read_text("utf-8").replace("Run time", "Mine"), "utf-8")
    server.make_newest(path.name)
    with pytest.raises(AssertionError, match="is more recent than"):
        server.open(path.name)


def test_an_edit_of_prose_and_code_is_saved_built_and_opened_again(server):
    file = "00_start_here.ipynb"
    notebook = server.open(file)
    replace(notebook, "Run time", "Edited. Run time")
    replace(notebook, "lab.finish()", "lab.finish()\n\n\ndef mine():\n    return 6 * 7071\n")
    added = {"cell_type": "code", "id": "mine", "metadata": {}, "source": "mine()"}
    notebook["cells"].append(added)
    with server.kernel(file) as run_all:
        assert not run_all(notebook)
    server.save(file, notebook)
    assert cli.main(["reproduce", "start_here"]) == 0
    server.make_newest(file)
    built = server.open(file)
    assert sources(built) == sources(notebook)
    assert built["cells"][-1]["outputs"][0]["data"]["text/plain"] == "42426"


def test_a_readers_table_stays_out_of_the_tracked_figures(server, capsys):
    file, figures = "34_your_data.ipynb", server.tracked("figures")
    rows = "".join(f"{x},{3 * x}\n" for x in range(1, 21))
    upload = {"type": "file", "format": "text", "content": f"x,y\n{rows}"}
    for place in "notebooks/mine.csv", "mine.csv":
        server.ask("PUT", f"contents/{place}", json=upload)
    notebook = server.open(file)
    replace(notebook, 'file = ""', 'file = "mine.csv"')
    replace(notebook, 'target = ""', "target = 2")
    server.save(file, notebook)
    with server.kernel(file) as run_all:
        assert run_all(notebook) == ["NarithError: target must be text, not 2."]
        replace(notebook, "target = 2", 'target = "y"')
        (ambiguous,) = run_all(notebook)
        assert "Give its full path" in ambiguous
        Path("mine.csv").unlink()
        assert not run_all(notebook)
    server.save(file, notebook)
    Path("out/34_your_data/mine.png").unlink()
    assert cli.main(["reproduce", "your_data"]) == 0
    assert "built in out/" in capsys.readouterr().out
    assert server.tracked("figures") == figures
    assert Path("out/34_your_data/mine.png").exists()
    assert sources(server.open(file)) == sources(notebook)
