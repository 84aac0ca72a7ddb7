"""The command as a person and a scheduler see it."""

import contextlib
import json
import os
import pty
import subprocess
import sys

import psutil
import pytest

from shardmill.cli.main import main
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from tests.support import class_folders, draw, metadata, run, start, with_startup_code

KEYS = {"status", "error", "path", "version", "published", "rows", "written", "rejected"}
KEYS |= {"decoded", "reused", "splits", "seconds"}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return class_folders(tmp_path / "photos")


def test_a_local_build_is_quiet_and_stays_off_the_network(source, tmp_path):
    (source / "cat" / "bad\x1b[2J.jpg").touch()
    code = f"""
        import sys
        def hook(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
                open({str(tmp_path / "reached")!r}, "a").write(repr(arguments))
                raise OSError("no network")
        sys.addaudithook(hook)
    """
    environment = with_startup_code(tmp_path / "startup", code) | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    sockets, tree = [], set()
    with start("build", "photos", "out", "--", "--runner=DirectRunner", env=environment) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                driver = psutil.Process(process.pid)
                for member in [driver, *driver.children(recursive=True)]:
                    tree.add(member)
                    sockets += [c for c in member.net_connections("inet") if c.status != "CLOSE"]
                process.wait(0.1)
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert len(tree) > 2
    assert not [member for member in tree if member.is_running()]
    assert not sockets
    assert not (tmp_path / "reached").exists()
    said = stderr.splitlines()
    assert said[:2] == ["Source: photos (class-folders)", "Classes (2): cat, dog"]
    last = dict(line.split(": ") for line in said[2:])
    assert list(last) == ["Writing", "Validating"]
    assert last["Writing"].startswith("21 of 21, ")
    assert last["Validating"].startswith("20 of 20, ")
    assert "1 empty: see out/v0001/rejects.jsonl" in stdout


def test_lines_of_progress_keep_the_order_of_their_steps(monkeypatch, capsys):
    with Reporter().progress(2, always=True) as advance:
        advance("Writing", 2)
        monkeypatch.setattr("shardmill.model.progress._SECONDS_BETWEEN_LINES", 0)
        advance("Validating", 2)
        advance("Writing", 0)
    said = [line.split(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert said == ["Writing: 2 of 2", "Validating: 2 of 2"]


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    code = (
        "import time; from shardmill.model.progress import Reporter\n"
        "with Reporter().progress(10, always=True) as say: say('Writing', 5); time.sleep(0.1)"
    )
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", code], stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "━" in shown
    assert "5 of 10" in shown
    assert "/s" in shown
    assert "left" in shown


def test_the_summary_ends_with_python_that_loads_mixed_sizes(source, capsys):
    draw(source / "dog" / "large.jpg", "large", (90, 70))
    assert main(["build", "photos", 'it\'s "out"']) == 0
    names = {}
    exec(capsys.readouterr().out.splitlines()[-1].strip(), names)
    assert next(iter(names["batches"]))["image"].shape == (21, 224, 224, 3)


def test_json_is_one_object_on_success_and_on_failure(source, capsys):
    assert main(["build", "photos", "--size", "16x8", "out", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result.keys() >= KEYS
    assert (result["status"], result["published"], result["splits"]) == ("ok", True, {"train": 20})
    assert metadata(result["path"])["image"].items() >= {"width": 16, "height": 8}.items()
    (source / "cat" / "bad.jpg").touch()
    for arguments, code, words in [
        (["photos", "out", "--max-rejects", "0"], 1, "--max-rejects 1"),
        (["nowhere", "out"], 2, "nowhere"),
        (["photos", "out", "--sise", "3"], 2, "Did you mean '--size'"),
        (["photos", "out", "--size"], 2, "expected one argument"),
        (["photos"], 2, "SOURCE and OUTPUT"),
    ]:
        assert main(["build", "--json", *arguments]) == code
        captured = capsys.readouterr()
        result = json.loads(captured.out)
        assert result.keys() >= KEYS
        assert (result["status"], result["published"]) == ("failed", False)
        assert words in result["error"]
        assert "Traceback" not in captured.err


def test_users_text_cannot_steer_the_terminal(tmp_path, capsys):
    class_folders(tmp_path / "photos", each=1, classes=["red\x1b[31m", "plain"])
    assert main(["build", str(tmp_path / "photos"), str(tmp_path / "out"), "--dry-run"]) == 0
    said = capsys.readouterr().err
    assert "\x1b" not in said
    assert "red\\x1b[31m" in said


def test_help_lists_every_option_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "shardmill", "build", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [name for name in BuildOptions.declarations() if flag(name) not in shown.stdout] == []
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert "shardmill.api" in imported
    assert not imported & {"apache_beam", "tensorflow", "numpy", "pyarrow"}


def test_a_job_file_holds_options_and_flags_override_it(source, tmp_path, capsys):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "night.toml").write_text(
        'source = "../photos"\noutput = "made"\nwidth = 9\nheight = 9\nencoding = "png"\n'
        'labels = ["dog", "cat"]\nmax-rejects = "1%"\ndry_run = true\njson = true\n'
        "[split]\ntrain = 0.5\ntest = 0.5\n"
    )
    assert main(["build", "--job", "jobs/night.toml", "--size", "12", "--no-dry-run"]) == 0
    assert json.loads(capsys.readouterr().out)["path"] == str(tmp_path / "jobs/made/v0001")
    stored = metadata(tmp_path / "jobs/made/v0001")
    assert stored["image"].items() >= {"width": 12, "encoding": "png"}.items()
    assert (stored["classes"], list(stored["splits"])) == (["dog", "cat"], ["train", "test"])


def test_a_job_files_json_holds_on_failure_and_flags_complete_its_options(tmp_path, capsys):
    (tmp_path / "job.toml").write_text(
        'source = "gone"\noutput = "o"\njson = true\nstratify = true'
    )
    assert main(["build", "--job", str(tmp_path / "job.toml"), "--split", "train=1"]) == 2
    assert "gone" in json.loads(capsys.readouterr().out)["error"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_reject = 3", "no option 'max_reject'. Did you mean 'max_rejects'?"),
        ('full = "no"', "job.toml: full cannot be 'no'"),
        ("size = ", "not valid TOML"),
        ("source = 3", "source cannot be 3"),
    ],
)
def test_a_faulty_job_file_is_explained(tmp_path, capsys, text, words):
    (tmp_path / "job.toml").write_text(text)
    assert main(["build", "--job", str(tmp_path / "job.toml")]) == 2
    assert words in capsys.readouterr().err


def test_the_command_blocks_no_import_and_leaves_tensorflow_to_its_process(source, tmp_path):
    code = """
        import atexit, sys
        def report():
            blocked = [name for name, module in sys.modules.items() if module is None]
            ours = [finder for finder in sys.meta_path if finder.__module__.startswith("shardmill")]
            print(blocked, ours, "apache_beam" in sys.modules, "tensorflow" in sys.modules)
        if "shardmill.processes.child" not in " ".join(sys.orig_argv):
            atexit.register(report)
    """
    env = with_startup_code(tmp_path / "startup", code)
    command = run("build", source, "out", "--quiet", env=env)
    assert (command.returncode, command.stdout, command.stderr) == (0, "[] [] True False\n", "")
