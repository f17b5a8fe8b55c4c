"""Tokens and passwords on the command line reach neither the trace nor a result."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.trace.definitions import Definitions, Properties
from gvarp.trace.secrets import masked
from gvarp.trace.writer import TraceWriter
from tests.support import run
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


@pytest.mark.parametrize("recorded", [True, False])
def test_the_tracer_writes_no_secret(jsirun, build, tmp_path, recorded):
    words = [*shlex.split(" ".join(WITH_hunter2S)), "db://u:" + "hunter2" * 584 + "@host"]
    run(jsirun, "-o", tmp_path, *([build("habits"), "", 1] if recorded else ["true"]), *words)
    process = only_process(tmp_path)
    assert b"hunter2" not in process.path.read_bytes()
    assert process.properties.command[-len(words) :] == masked(words)


def test_an_older_trace_is_masked_as_it_is_read():
    definitions = Definitions()
    definitions.read(b'{"type":"process","command":["a","--token","hunter2"]}')
    assert definitions.properties.command == ["a", "--token", "***"]


def test_an_imported_command_is_masked_as_it_is_written(tmp_path):
    with TraceWriter(tmp_path, Properties(command=["a", "--token=hunter2"])) as writer:
        pass
    assert b"hunter2" not in writer.path.read_bytes()
