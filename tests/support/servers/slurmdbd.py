"""Debian's slurmdbd and MariaDB on loopback, for a lab."""

import os
import subprocess
import time

from tests.support.servers import debian
from tests.support.servers.launch import Server, free_port, listening
from tests.support.slurm import past_jobs

PACKAGES = ("slurmdbd", "slurm-wlm-mysql-plugin")
CLIENTS = ("sacct", "sacctmgr", "sreport", "sshare")

SLURM_CONF = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
PriorityType=priority/multifactor
PriorityCalcPeriod=1
"""

CONF = """\
DbdHost=localhost
DbdPort={port}
CommunicationParameters=NoInAddrAny
AuthType=auth/none
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key={home}/jwt.key
SlurmUser={user}
PidFile={home}/slurmdbd.pid
DebugLevel=error
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={sql_port}
StorageUser=root
StorageLoc=slurm
"""


class Slurmdbd:
    """It can be stopped, and started again with more lines for slurmdbd.conf."""

    def __init__(self, lab):
        self._lab = lab
        self._mariadb = debian.unpack("mariadb-server-core", "mariadb-client-core")
        self.port, self._sql_port = free_port(), free_port()
        self.slurm_conf = SLURM_CONF.format(port=self.port)

    def create(self):
        lab = self._lab
        options = [
            *("--no-defaults", f"--basedir={self._mariadb.root}/usr", f"--datadir={lab.home}/mariadb"),
            *("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--debug-no-sync"),
            *([] if os.geteuid() else ["--user=root"]),
        ]
        install = [self._mariadb.program("mariadb-install-db"), *options, "--skip-test-db"]
        subprocess.run(install, env=os.environ | self._mariadb.env, check=True, stdout=subprocess.DEVNULL)
        options += ["--bind-address=127.0.0.1", f"--port={self._sql_port}", "--socket=socket", "--skip-grant-tables"]
        command = [self._mariadb.program("mariadbd"), *options, "--innodb-buffer-pool-size=2G"]
        lab.servers["mariadb"] = Server(command, lab.home / "mariadb.log", self._mariadb.env)
        lab.servers["mariadb"].wait_until(lambda: listening(self._sql_port))
        self.start()
        lab.shell("sacctmgr -iQ add cluster lab")

    def start(self, conf=""):
        lab = self._lab
        text = CONF.format(port=self.port, sql_port=self._sql_port, home=lab.inside, user=lab.user)
        (lab.home / "slurmdbd.conf").touch(0o600)
        (lab.home / "slurmdbd.conf").write_text(text + lab.build.conf + conf)
        lab.serve("slurmdbd", [*lab.build.server("slurmdbd"), "-D"], lambda: listening(self.port), TZ="UTC0")

    def stop(self):
        self._lab.servers.pop("slurmdbd").kill()

    def restart(self, conf=""):
        self.stop()
        self.start(conf)

    def sql(self, text):
        """The rows of the result, each a list of texts."""
        command = [self._mariadb.program("mariadb"), "--no-defaults", "-BN", "--default-character-set=utf8mb4"]
        command += ["-h127.0.0.1", f"-P{self._sql_port}", "slurm"]
        done = subprocess.run(command, input=text, text=True, capture_output=True, env=os.environ | self._mariadb.env)
        assert done.returncode == 0, done.stderr
        return [row.split("\t") for row in done.stdout.splitlines()]

    def add_jobs(self, table):
        """Store jobs and steps as slurmdbd would have. `past_jobs` explains the table."""
        self.sql(
            past_jobs.statements(
                table,
                tres=dict(self.sql("select concat_ws('/', type, nullif(name, '')), id from tres_table order by id")),
                associations=dict(self.sql("select concat(user, ' ', acct), id_assoc from lab_assoc_table")),
                qos=dict(self.sql("select name, id from qos_table")),
            )
        )

    def roll_up(self, start, end):
        """Make the hourly sums that sreport reads, for these epoch seconds."""
        # The cluster must be as old as its jobs, and slurmdbd must not then roll up every hour from there to today.
        self.sql(f"""
            update lab_event_table set time_start = least(time_start, {start}) where node_name = '';
            delete from lab_last_ran_table;
            set @now = unix_timestamp();
            insert into lab_last_ran_table set hourly_rollup = @now, daily_rollup = @now, monthly_rollup = @now""")
        first, last = (time.strftime("%Y-%m-%dT%H:00", time.gmtime(at)) for at in (start, end))
        self._lab.shell(f"sacctmgr -iQ rollup {first} {last}", TZ="UTC0")
