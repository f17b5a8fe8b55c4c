"""Values on the command line and in file names reach neither the trace nor a result."""

import json
import shlex
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.trace.definitions import Definitions, Properties
from gvarp.trace.secrets import masked, masked_file_name, stored_command, without_values
from gvarp.trace.writer import TraceWriter
from tests.support import ROOT, gvarp_cli, run, unpacked
from tests.tracer.recorded import only_process

# hunter2 stands for what must go.
WITH_hunter2S = [
    "--hf-token=hunter2 --steps 5",
    "--password hunter2 input.dat",
    "--api_key hunter2",
    "-token hunter2",
    "--clientSecret=hunter2",
    "env PGPASSWORD=hunter2 AWS_SECRET_ACCESS_KEY=hunter2 ./solver",
    "logger.wandb.key=hunter2 +db.pass=hunter2",
    "-Djdbc.password=hunter2",
    "--db postgres://user:hunter2@db/x",
    "--from=redis://:hunter2@cache:6379 https://hunter2@example.org/repo.git",
    "user:hunter2@host",
    "'https://example.org/data?sv=1&sig=hunter2&part=2'",
    "-u name:hunter2 --user=name:hunter2",
    "-H 'Authorization: hunter2'",
    """'{"steps": 5, "auth_token": "hunter2", "lr": 1}'""",
    """-c 'TOKEN=hunter2 ./solver --password "hunter2" --steps 5'""",
    "'host=db password=hunter2 port=1'",
]
PIECES = ["pw", "=", ":", "://", "@", " ", '"', "\\", "-u", "--key", "a", "é"]
HARMLESS = (
    "--max-tokens 512 --tokenizer gpt2 --pad-token-id=0 --password-file /etc/pw --use-token --keyframes 3 -u train.py "
    "hf_dataset_for_training.py https://example.org:8080/a/b git@example.org:a/b --passes 2 --out=a:b --monkey 1"
)


@pytest.mark.parametrize("command", WITH_hunter2S)
def test_only_the_secret_is_masked(command):
    words = shlex.split(command)
    assert masked(words) == [word.replace("hunter2", "***") for word in words]


@pytest.mark.parametrize("token", ["hf_" + "aB3" * 11, "ghp_" + "x1" * 18, "sk-proj-" + "aB_" * 9, "AKIA" + "Q7" * 8])
def test_well_known_tokens_are_masked_wherever_they_stand(token):
    assert masked([token, f"--with={token}", f"login {token} now"]) == ["***", "--with=***", "login *** now"]


def test_ordinary_arguments_stay():
    assert masked(HARMLESS.split()) == HARMLESS.split()


@given(st.text([chr(code) for code in range(33, 127) if chr(code) != "-"], min_size=1))
def test_a_password_may_hold_any_character(password):
    words = ["--password", password, f"--password=x{password}", f"db://user:x{password}@host"]
    assert masked(words) == ["--password", "***", "--password=***", "db://user:***@host"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)))
def test_any_words_keep_their_number_and_fit_the_buffer(words):
    assert all(len(out.encode()) <= 2 * len(word.encode()) + 7 for word, out in zip(words, masked(words), strict=True))


@pytest.mark.parametrize(
    "command",
    [
        "./solver *** --steps=*** -n *** --set *** *** -p*** -- ***",
        "/usr/bin/python3.12 -u -X *** train.py --api_keys *** lr=*** +wandb.key=***",
        "python -um package.module ***",
        "python -c *** ***",
        "python - ***",
        "python /opt/bin/torchrun --nproc-per-node *** train.py ***",
        "bash job ***",
        "bash -c ***",
        "runs/seed=***/solver",
    ],
)
@pytest.mark.parametrize("value", ["hunter2", "aHVudGVyMg==", 'os.environ["HF_TOKEN"]="hunter2"'])
def test_by_default_only_the_program_its_script_and_the_options_names_stay(command, value):
    words = command.split()
    assert without_values([word.replace("***", value) for word in words]) == without_values(words) == words


@given(st.lists(st.lists(st.sampled_from([*PIECES, "-", "/", "python", ".py", "-m"])).map("".join)))
def test_any_command_keeps_its_number_of_words(words):
    assert len(without_values(words)) == len(words)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("/runs/wandb.key=hunter2,lr=0.1/ckpt.bin", "/runs/wandb.key=***/ckpt.bin"),
        ("/runs/a=1/b=/c", "/runs/a=***/b=***/c"),
        ("lr=1,aws.secret=hun/ter/2,seed=3/ckpt.bin", "lr=***/ckpt.bin"),
        ("...nter2,lr=1/ckpt.bin", ".../ckpt.bin"),
        (f"/cache/hf_{'aB3' * 11}/model", "/cache/***/model"),
        ("https://me:hunter2@host/data?sig=hunter2", "https://host/data"),
        ("/scratch/run 1/dump.0100.vtk", "/scratch/run 1/dump.0100.vtk"),
    ],
)
def test_file_names_lose_their_values(name, kept):
    assert masked_file_name(name) == masked_file_name(kept) == kept


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("asked", [True, False])
def test_the_tracer_writes_no_secret(jsirun, build, tmp_path, recorded, asked):
    words = [*shlex.split(" ".join(WITH_hunter2S)), "db://u:" + "hunter2" * 584 + "@host"]
    words += [] if asked else ["--set", "wandb.key", "hunter2", "--api_keys", "hunter2", "-phunter2"]
    command = [*([str(build("habits")), "", "1"] if recorded else ["true"]), *words]
    run(jsirun, "-o", tmp_path, *["--record-args"] * asked, *command)
    process = only_process(tmp_path)
    assert b"hunter2" not in process.path.read_bytes()
    assert process.properties.command == (masked if asked else without_values)(command)


def test_the_folder_of_a_program_and_of_its_source_loses_its_values(jsirun, tmp_path):
    folder = tmp_path / "wandb.key=hunter2"
    for name in ("safety/programs/habits.c", "tracer/programs/marks.h"):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(ROOT / "tests" / name, folder / name)
    run("cc", "-g", "-fPIC", "-pthread", folder / "safety/programs/habits.c", "-o", folder / "habits")
    run(jsirun, "-o", tmp_path / "trace", folder / "habits", "")
    process = only_process(tmp_path / "trace")
    assert b"hunter2" not in process.path.read_bytes()
    assert {site.file.rpartition("/")[2] for site in process.sites.values()} == {"habits.c"}


def test_an_older_trace_is_masked_as_it_is_read():
    definitions = Definitions()
    definitions.read(b'{"type":"process","command":["a","--token","hunter2","--steps","5"]}')
    definitions.read(b'{"type":"label","id":1,"text":"key=hunter2/ckpt"}')
    assert definitions.properties.command == ["a", "--token", "***", "--steps", "***"]
    assert definitions.command_with_values == ["a", "--token", "***", "--steps", "5"]
    assert definitions.labels == {1: "key=***/ckpt"}
    assert stored_command({"format": 2, "command": ["a", "5"]}) == ["a", "***"]


def test_an_older_traces_result_has_values_only_if_asked(tmp_path):
    trace, commands = unpacked(ROOT / "tests/analysis/runs/gromacs-worker_active", tmp_path), []
    for options in ([], ["--record-args"]):
        gvarp_cli("analyze", "-i", trace, "-o", tmp_path / "result", "-f", "--no-heatmap", *options)
        commands.append(json.loads((tmp_path / "result" / "summary.json").read_text())["command"])
    assert commands[0] == without_values(commands[1]) != commands[1]


def test_an_imported_command_is_masked_as_it_is_written(tmp_path):
    with TraceWriter(tmp_path, Properties(command=["a", "--set=hunter2"])) as writer:
        pass
    assert b"hunter2" not in writer.path.read_bytes()
