import pytest


@pytest.fixture
def script(room_of):
    return lambda text: room_of(source="command", command=["sh", "-c", text])


def test_a_number_two_numbers_or_json(script):
    assert script("echo 21.5").read()[1:3] == (21.5, None)
    assert script("echo 716 400; echo warming up >&2").read(scale=0.1, unit="F", humidity_scale=0.1)[1:3] == (22, 40)
    assert script("""echo '{"t": 19, "h": 50}'""").read(path="t", humidity_path="h")[1:3] == (19, 50)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("echo 21.5; echo no probe >&2; exit 3", "sh ended with status 3: no probe"),
        ("true", "nothing instead of a number"),
        ("echo error 21", '"error" instead of a number'),
        ("echo 21 errors", '"21 errors" instead of a number'),
        ("echo 21; echo 22", '"21 22" instead of a number'),
        (r"printf '\033[2J'", '"?[2J" instead of a number'),
        ("echo -127", "stands for no reading"),
        ("yes 21", "printed more than"),
    ],
)
def test_faults(script, text, fault):
    assert fault in script(text).fault()


@pytest.mark.parametrize("key", ["path", "humidity_path", "time_path"])
def test_a_path_into_a_bare_number_is_not_ignored(script, key):
    assert f"remove {key} if it is a bare number" in script("echo 21.5").fault(**{key: "updated"})


def test_a_command_that_hangs(script):
    assert "the command of hall did not answer within 0.3 s" in script("echo 21; sleep 600").fault(timeout=0.3)


def test_no_shell_reads_the_arguments(room_of):
    assert "each argument as its own item" in room_of(source="command", command=["echo 21"]).fault()
    assert "$((20+1))" in room_of(source="command", command=["echo", "$((20+1))"]).fault()
