"""Turns a table of finished jobs into SQL for slurmdbd's database.

A job:   ID USER ACCOUNT STATE SUBMITTED WAIT RUN NODES TRES [hold=] [suspended=AFTER+FOR] [qos=] [COLUMN=VALUE ...]

WAIT runs from submission, and RUN from start to end, suspension included. With NODES "-" it never started, and ended
after WAIT. With RUN "-" it has no end. hold= is the time until it became eligible, "-" for never. TRES is for the whole
job, with energy in joules. COLUMN is any column of slurmdbd's job table.

Its steps, indented:   STEP AFTER RUN NODES TASKS CPU-TIME LARGEST-TASK'S-RSS ALL-TASKS'-RSS
                       [state=] [energy=] [gres/gpuutil=] [gres/gpumem=] [COLUMN=VALUE ...]

Usage is summed over the tasks, and "-" means that none was gathered. 22.05 stores no gpuutil or gpumem.
"""

import pwd
import re
import shlex
from datetime import datetime

STATES = {
    "RUNNING": 1,
    "COMPLETED": 3,
    "CANCELLED": 4,
    "FAILED": 5,
    "TIMEOUT": 6,
    "NODE_FAIL": 7,
    "PREEMPTED": 8,
    "BOOT_FAIL": 9,
    "DEADLINE": 10,
    "OUT_OF_MEMORY": 11,
    "REQUEUED": 1 << 10,
    "RESIZING": 1 << 13,
}
STEPS = {"interactive": -6, "batch": -5, "extern": -4}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def _amount(text):
    """Seconds from 1h30m, bytes from 1.5G, or a bare count."""
    return round(sum(float(number) * UNITS.get(unit, 1) for number, unit in re.findall(r"([\d.]+)(\D?)", text)))


def _count(nodes):
    numbers = re.search(r"\[(\d+)-(\d+)\]", nodes)
    return int(numbers[2]) - int(numbers[1]) + 1 if numbers else 1


def _job(words):
    job, user, account, state, submitted, wait, run, nodes, resources, *options = words
    extra = dict(option.split("=", 1) for option in options)
    submit, owner = int(datetime.fromisoformat(submitted).timestamp()), pwd.getpwnam(user)
    start, ran, hold = submit + _amount(wait), nodes != "-", extra.pop("hold", "0")
    pause_after, pause = map(_amount, extra.pop("suspended", "0+0").split("+"))
    tres = {name: _amount(value) for name, value in re.findall(r"([^,=]+)=([^,]+)", resources)}
    tres = {"billing": tres["cpu"], **tres, "mem": tres["mem"] >> 20, "node": _count(nodes)}
    return {
        "id_job": job, "job_name": f"job{job}", "state": STATES[state], "flags": 20 if ran else 16,
        "id_user": owner.pw_uid, "id_group": owner.pw_gid, "account": account, "id_assoc": f"{user} {account}",
        "id_qos": extra.pop("qos", "normal"), "partition": "gpu" if "gres/gpu" in tres else "batch",
        "time_submit": submit, "time_eligible": 0 if hold == "-" else submit + _amount(hold),
        "time_start": start * ran, "time_end": 0 if run == "-" else start + _amount(run),
        "time_suspended": pause, "paused_at": start + pause_after, "timelimit": 1440,
        "nodelist": nodes if ran else "None assigned", "nodes_alloc": tres["node"] * ran,
        "cpus_req": tres["cpu"], "mem_req": tres["mem"] // tres["node"], "het_job_offset": 0xFFFFFFFE,
        "tres_alloc": tres if ran else {}, "tres_req": {name: tres[name] for name in tres if name != "energy"},
        **extra,
    }  # fmt: skip


def _step(words, job):
    name, after, run, nodes, tasks, cpu_time, largest, total, *options = words
    extra = dict(option.split("=", 1) for option in options)
    start, cpu, held = job["time_start"] + _amount(after), _amount(cpu_time), job["tres_req"]
    used = {"cpu": cpu * 1000, "mem": _amount(total), "energy": 0}
    used |= {key: _amount(extra.pop(key)) for key in ("energy", "gres/gpuutil", "gres/gpumem") if key in extra}
    mean = {key: value // int(tasks) for key, value in used.items()}
    usage = {"tot": used, "ave": mean, "min": mean, "max": mean | {"mem": _amount(largest)}}
    usage |= {f"{end}_{what}id": dict.fromkeys(used, 0) for end in ("min", "max") for what in ("node", "task")}
    return {
        "id_step": STEPS.get(name, name), "step_name": name if name in STEPS else "app", "task_cnt": tasks,
        "state": STATES[extra.pop("state", "COMPLETED")], "nodelist": nodes, "nodes_alloc": _count(nodes),
        "time_start": start, "time_end": 0 if run == "-" else start + _amount(run),
        "time_suspended": job["time_suspended"], "user_sec": cpu - cpu // 10, "sys_sec": cpu // 10,
        "tres_alloc": {key: held[key] * _count(nodes) // held["node"] for key in held if key != "billing"},
        "consumed_energy": used["energy"],
        **{f"tres_usage_in_{kind}": tres for kind, tres in usage.items() if total != "-"},
        **extra,
    }  # fmt: skip


def statements(table, *, tres, associations, qos):
    """The keywords have the database's ids, by name. An association's name is `USER ACCOUNT`."""

    def literal(value):
        if isinstance(value, dict):
            value = ",".join(f"{number}={value[name]}" for name, number in tres.items() if name in value)
        return f"_utf8mb4 x'{value.encode().hex()}'" if isinstance(value, str) and not value.isdigit() else str(value)

    def insert(kind, row):
        columns = ", ".join(f"`{key}`={literal(value)}" for key, value in row.items())
        link = "; set @job = last_insert_id()" if kind == "job" else ", job_db_inx=@job"
        return f"insert into lab_{kind}_table set {columns}{link};"

    script = ["set sql_mode = ''; begin;"]
    for line in table.split("\n"):
        words = [word.replace("\\n", "\n") for word in shlex.split(line, comments=True)]
        if words and not line[0].isspace():
            job = _job(words)
            job |= {"id_assoc": associations[job["id_assoc"]], "id_qos": qos[job["id_qos"]]}
            since, pause = job.pop("paused_at"), job["time_suspended"]
            script.append(insert("job", job))
            if pause:
                row = {"id_assoc": job["id_assoc"], "time_start": since, "time_end": since + pause}
                script.append(insert("suspend", row))
        elif words:
            script.append(insert("step", _step(words, job)))
    return "\n".join([*script, "commit;"])
