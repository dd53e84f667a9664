import pytest

from tests.support.program import one, parse
from tests.support.servers.redfish import CPU, INTAKE, PASSWORD, USERNAME, Sushy

ROOT = "/redfish/v1/Chassis"


@pytest.fixture(scope="module")
def sushy(tmp_path_factory):
    with Sushy(tmp_path_factory.mktemp("sushy")) as server:
        yield server


@pytest.fixture
def emulated(sushy, room_of):
    return room_of(source="redfish", url=sushy.url, username=USERNAME, password=PASSWORD, ca_file=sushy.ca_file)


def link(path):
    return {"@odata.id": path}


def old(*temperatures, chassis="1", **more):
    path = f"{ROOT}/{chassis}"
    return {path: {"Thermal": link(f"{path}/Thermal")} | more, f"{path}/Thermal": {"Temperatures": temperatures}}


def new(*readings, summary=None):
    return {
        f"{ROOT}/1": {"ThermalSubsystem": link("/redfish/v1/elsewhere")},
        "/redfish/v1/elsewhere": {"ThermalMetrics": link("/redfish/v1/elsewhere/Metrics")},
        "/redfish/v1/elsewhere/Metrics": {"TemperatureReadingsCelsius": readings, "TemperatureSummaryCelsius": summary},
    }


def entry(name, value, context=None, state="Enabled"):
    return {"Name": name, "ReadingCelsius": value, "PhysicalContext": context, "Status": {"State": state}}


@pytest.fixture
def bmc(serve, room_of):
    """A room whose BMC has these documents, or these whole replies."""

    def start(documents):
        members = [link(path) for path in documents if path.rpartition("/")[0] == ROOT]
        replies = {ROOT: {"Members": members}} | documents

        def answer(request):
            reply = replies.get(request.path, (404, {}))
            return reply if isinstance(reply, tuple) else (200, reply)

        return room_of(source="redfish", url=serve(answer).url, username="monitor", password="secret")

    return start


@pytest.mark.server
def test_the_command_reads_the_emulators_intake(emulated, program):
    program.configure(emulated.text())
    done = program.run("--once")
    lines = parse(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert one(lines, "room_temperature", room="hall") == {"value": INTAKE}
    assert one(lines, "room_sensor", source="redfish") == {"ok": 1}


@pytest.mark.server
def test_the_emulators_sensors(emulated, sushy):
    assert emulated.offers(sensor="wrong") == {"CPU Temp": CPU, "Chassis Intake Temp": INTAKE}
    assert emulated.read(sensor="cpu temp", url=f"{sushy.url}/redfish/v1/").celsius == CPU


@pytest.mark.server
def test_a_self_signed_certificate_needs_a_setting(emulated, program):
    assert "is not trusted" in emulated.fault(ca_file=None)
    program.configure(emulated.text(ca_file=None, verify_tls=False))
    done = program.run("--once")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.server
def test_a_wrong_password(emulated):
    assert "check username and password" in emulated.fault(password="mistaken")


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        (entry("Inlet", 0, state="Absent"), "in the state Absent"),
        (entry("Inlet", 22, state="StandbyOffline"), "in the state StandbyOffline"),
        (entry("Inlet", 0), "stands for no reading"),
        (entry("Inlet", None), "nothing instead of a number"),
        (entry("Inlet", -35), "is a margin"),
        (entry("Inlet", 255), "which is out of range"),
    ],
)
def test_plausible_wrong_values(bmc, sensor, fault):
    assert fault in bmc(old(sensor, entry("CPU", 40))).fault()


def test_a_server_that_is_off(bmc):
    assert "powered off" in bmc(old(PowerState="Off")).fault()


def test_the_inlet_is_the_chassis_own(bmc):
    supply = entry("PS1 Inlet", 30, "Intake")
    assert bmc(old(supply, entry("01-Inlet Ambient", 19, "Intake"))).read().celsius == 19
    assert bmc(old(entry("CPU", 40, "CPU"), entry("Front", 20, "Intake"))).read().celsius == 20
    assert bmc(old(entry("CPU", 40, "CPU"), entry("Probe", 21, "Room"))).read().celsius == 21
    assert 'set sensor to one of "CPU"' in bmc(old(entry("CPU", 40, "CPU"))).fault()


def test_the_new_form(bmc):
    inlet = {"DeviceName": "01-Inlet Ambient", "PhysicalContext": "Intake", "Reading": 19}
    unnamed = {"DataSourceUri": f"{ROOT}/1/Sensors/temperature_exhaust", "Reading": 35}
    room = bmc(new(inlet, unnamed, {"DeviceName": "Empty", "Reading": None}, summary={"Ambient": {"Reading": 18}}))
    assert room.offers() == {"01-Inlet Ambient": 19, "temperature_exhaust": 35, "Empty": None, "Ambient": 18}
    assert room.read().celsius == 19


def test_the_new_form_with_only_a_summary(bmc):
    assert bmc(new(summary={"Ambient": {"Reading": 18.5}, "Exhaust": {"Reading": 35}})).read().celsius == 18.5
    board = {"DeviceName": "MB Inlet", "Reading": 27}
    assert bmc(new(board, summary={"Intake": {"Reading": 19}, "Ambient": {"Reading": 18}})).read().celsius == 19


def test_the_new_form_behind_a_dead_link_to_the_old(bmc):
    documents = new({"DeviceName": "Inlet", "Reading": 19})
    documents[f"{ROOT}/1"]["Thermal"] = link(f"{ROOT}/1/Thermal")
    assert bmc(documents).read().celsius == 19


def test_several_chassis(bmc):
    room = bmc({f"{ROOT}/cage": {}} | old(entry("Inlet", 20), chassis="a") | old(entry("Inlet", 24), chassis="b"))
    assert 'one of "a/Inlet", "b/Inlet"' in room.fault()
    assert room.read(sensor="b/Inlet").celsius == room.read(chassis="b").celsius == 24
    assert "one of cage, a, b" in room.fault(chassis="c")


def test_a_bmc_that_insists_on_a_last_slash(bmc):
    documents = old(entry("Inlet", 20))
    path = f"{ROOT}/1/Thermal"
    assert (
        bmc(documents | {f"{path}/": documents[path], path: (308, b"", {"Location": f"{path}/"})}).read().celsius == 20
    )


def test_the_password_follows_no_link_to_another_server(bmc, serve):
    other = serve(lambda _: (200, {"Temperatures": [entry("Inlet", 20)]}))
    for target in (f"{other.url}/Thermal", f"@{other.url.removeprefix('http://')}/Thermal"):
        assert "lists no temperature" in bmc({f"{ROOT}/1": {"Thermal": link(target)}}).fault()
    assert "HTTP 302" in bmc({ROOT: (302, b"", {"Location": other.url})}).fault()
    assert not other.requests


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (b"<html>Log in</html>", "is not Redfish"),
        ((404, {}), "lists no Redfish chassis"),
        ({"Members": [1, None]}, "lists no Redfish chassis"),
        ((503, {}), "HTTP 503"),
    ],
)
def test_replies_that_are_not_redfish(bmc, reply, fault):
    assert fault in bmc({ROOT: reply}).fault()


def openbmc(form, **sensors):
    """As bmcweb gives its D-Bus sensors. `Thermal` has spaces for underscores; the new form has only a link."""
    if form == "old":
        rows = enumerate(sensors.items())
        return old(*(entry(name.replace("_", " "), value) | {"MemberId": str(at)} for at, (name, value) in rows))
    return new(*({"DataSourceUri": f"{ROOT}/1/Sensors/temperature_{n}", "Reading": v} for n, v in sensors.items()))


@pytest.mark.parametrize("form", ["old", "new"])
@pytest.mark.parametrize("name", ["Inlet_Temp", "Ambient", "SYS_AIR_INLET", "InletTemp", "MB_INLET_TEMP_C"])
def test_openbmc(bmc, form, name):
    room = bmc(openbmc(form, PSU0_Inlet_Temp=33, CPU0_Temp=60, **{name: 21.5}))
    assert room.read().celsius == 21.5
    assert room.read(sensor="CPU0 Temp").celsius == 60  # a config outlasts the firmware's move to the new form


def test_openbmcs_id_picks_a_sensor_too(bmc):
    assert bmc(openbmc("new", CPU0_Temp=60, Inlet_Temp=21)).read(sensor="temperature_CPU0_Temp").celsius == 60


@pytest.mark.parametrize("name", ["PS1 Inlet", "32-P/S 1 Inlet", "PSU2_Intake", "Power Supply 1"])
def test_a_power_supplys_intake_is_the_last_resort(bmc, name):
    assert bmc(old(entry(name, 30, "Intake"), entry("MB Inlet", 22))).read().celsius == 22
    assert bmc(old(entry(name, 30, "Intake"), entry("CPU", 40))).read().celsius == 30
