"""One-node schedulers with their state in a folder. Starting one returns its clients' variables."""

import os
import secrets
import subprocess
import time
from pathlib import Path


def shell(command, environment):
    done = subprocess.run(
        command, shell=True, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def wait_until(condition, seconds):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "waited too long"
        time.sleep(0.5)


def with_settings(text, **settings):
    """Grid Engine's `name value` lines, with some values replaced."""
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    kept = [line for line in lines if line.split()[0] not in settings]
    return "\n".join([*kept, *(f"{name} {value}" for name, value in settings.items())]) + "\n"


def start_grid_engine(root):
    programs, defaults = Path("/usr/lib/gridengine"), Path("/usr/share/gridengine")
    for folder in ("default/common", "qmaster/job_scripts", "database", "execd", "wrappers"):
        (root / folder).mkdir(parents=True)
    for name in ("bin", "lib", "util", "utilbin"):
        (root / name).symlink_to(f"/var/lib/gridengine/{name}")
    environment = {
        "SGE_ROOT": str(root),
        "SGE_CELL": "default",
        "SGE_QMASTER_PORT": "6444",
        "SGE_EXECD_PORT": "6445",
        "PATH": f"{root}/wrappers:{os.environ['PATH']}",
    }

    def run(command):
        return shell(command, environment)

    def configure(command, text, **settings):
        (root / "global").write_text(with_settings(text, **settings))
        run(f"{command} {root}/global")

    (root / "default/common/act_qmaster").write_text("localhost\n")
    (root / "default/common/bootstrap").write_text(
        with_settings(
            (defaults / "default-bootstrap").read_text(),
            admin_user="none",
            spooling_params=root / "database",
            qmaster_spool_dir=root / "qmaster",
        )
    )
    run(f"{programs}/spoolinit berkeleydb libspoolb {root}/database init")
    configure(
        f"{programs}/spooldefaults configuration",
        (defaults / "default-configuration").read_text(),
        execd_spool_dir=root / "execd",
        min_uid=0,
        min_gid=0,
        mailer="/bin/true",
        login_shells="none",
        load_report_time="00:00:02",
    )
    for kind, source in (("complexes", "centry"), ("usersets", "usersets")):
        run(f"{programs}/spooldefaults {kind} {defaults}/util/resources/{source}")
    run(f"{programs}/spooldefaults managers root")
    run(f"{programs}/sge_qmaster >/dev/null 2>&1")
    wait_until(lambda: run("qconf -sh 2>/dev/null || true"), 60)

    types = ("rt_F", "rt_G.small")
    configure(
        "qconf -Mc", run("qconf -sc"), **{name: f"{name} INT <= YES NO 0 0" for name in types}
    )
    configure("qconf -Msconf", run("qconf -ssconf"), schedule_interval="0:0:1")
    run("qconf -as localhost")
    configure(
        "qconf -Aq",
        run("qconf -sq"),
        qname="nodes",
        hostlist="localhost",
        slots=4,
        load_thresholds="NONE",
        pe_list="NONE",
        complex_values=",".join(f"{name}=1" for name in types),
    )
    run(f"{programs}/sge_execd >/dev/null 2>&1")

    # ABCI's qsub insists on -g, which the stock one lacks. -v lets jobs find this wrapper too.
    qsub = root / "wrappers/qsub"
    qsub.write_text(
        '#!/bin/bash\n[[ $1 == -g ]] || exit 2\nexec /usr/bin/qsub -V -v PATH "${@:3}"\n'
    )
    qsub.chmod(0o755)
    return environment


def start_slurm(root):
    environment = {"SLURM_CONF": str(root / "slurm.conf")}
    (root / "key").write_bytes(secrets.token_bytes(256))
    (root / "key").chmod(0o600)
    for index in range(2):
        (root / f"gpu{index}").symlink_to("/dev/null")
    (root / "gres.conf").write_text(f"Name=gpu File={root}/gpu[0-1]\n")
    settings = {
        "ClusterName": "mmvis",
        "SlurmctldHost": "localhost",
        "SlurmUser": "root",
        "AuthInfo": f"socket={root}/munge",
        "StateSaveLocation": root / "state",
        "SlurmdSpoolDir": root / "spool",
        **{
            f"{d}{kind}File": root / f"{d}.{kind}"
            for d in ("Slurmctld", "Slurmd")
            for kind in ("Pid", "Log")
        },
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "MailProg": "/bin/true",
        "GresTypes": "gpu",
        "NodeName": "localhost CPUs=16 Gres=gpu:2",
        "PartitionName": "all Nodes=localhost Default=YES",
    }
    (root / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    files = " ".join(f"--{kind}-file={root}/munge.{kind}" for kind in ("pid", "log", "seed"))
    for command in (
        f"munged -f --key-file={root}/key --socket={root}/munge {files}",
        "slurmctld",
        "slurmd",
    ):
        shell(f"/usr/sbin/{command} >/dev/null 2>&1", environment)
    wait_until(lambda: shell("sinfo -h -o %T || true", environment).strip() == "idle", 60)
    return environment
