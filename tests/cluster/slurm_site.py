"""A university's cluster in small: Slurm's controller on the laptop, two compute nodes, and one shared folder."""

import itertools
import os
import re
import subprocess

from tests.cluster.network import SHARED, Machine, build_network, sh
from tests.cluster.sealing import ROOT
from tests.faults.support import wait_for

STATE, STUDY = SHARED / "slurm", SHARED / "my study"

# Without cgroups, which would reach outside the lab. So only the product keeps a job to its memory and GPUs.
CONFIG = f"""
ClusterName=lab
SlurmctldHost=laptop
SlurmUser=root
AuthInfo=socket={STATE}/munge,cred_expire=10
StateSaveLocation={STATE}
SlurmctldPidFile={STATE}/controller.pid
SlurmctldLogFile={STATE}/controller.log
SlurmdSpoolDir={STATE}/%n
SlurmdPidFile={STATE}/%n.pid
SlurmdLogFile={STATE}/%n.log
SlurmdParameters=config_overrides
TaskPlugin=task/affinity
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MinJobAge=3600
MailProg=/bin/true
GresTypes=gpu
NodeName=worker[1-2] CPUs=2 RealMemory=16000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm():
    """Returns the two nodes, once they take jobs."""
    build_network()
    for folder in STATE, STUDY:
        folder.mkdir()
    (STATE / "slurm.conf").write_text(CONFIG)
    (STATE / "gres.conf").write_text(f"Name=gpu File={STATE}/gpu[0-1]\n")  # pretend GPUs, which only get counted
    os.environ["SLURM_CONF"] = str(STATE / "slurm.conf")
    sh(f"cd {STATE} && mknod gpu0 c 1 3 && mknod gpu1 c 1 5 && mungekey -k key")
    sh(
        f"cd {STATE} && munged --force -S $PWD/munge "
        + " ".join(f"--{f}-file=$PWD/{f}" for f in ("key", "log", "pid", "seed"))
    )
    sh("slurmctld")
    nodes = [Machine(name, "slurmd -D 2>/dev/null") for name in ("worker1", "worker2")]
    wait_for(lambda: _output("sinfo", "-hN", "-o%T").split() == ["idle", "idle"], pause=0.5)
    return nodes


class Job:
    """A job of slurm.sbatch, submitted from the study's folder. It has its own folder of planted faults."""

    _numbers = itertools.count()

    def __init__(self, slurm_options, *arguments, faults=()):
        self.planted = STUDY / f"planted {next(self._numbers)}"
        self.planted.mkdir()
        for name in "trained", *faults:
            (self.planted / name).touch()
        options = ["--parsable", "--cpus-per-task=1", "--mem=4G", *slurm_options.split()]
        environment = os.environ | {"PLANTED": str(self.planted)}
        script = ROOT / "cluster" / "slurm.sbatch"
        self.id = _output("sbatch", *options, script, *arguments, cwd=STUDY, env=environment).strip()

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S*)", _output("scontrol", "show", "job", self.id))[1]

    @property
    def log(self):
        return path.read_text() if (path := STUDY / f"slurm-{self.id}.out").exists() else ""

    @property
    def n_started(self):
        """How many trials have begun to train."""
        return len((self.planted / "trained").read_text().splitlines())

    @property
    def has_ended(self):
        return self["JobState"] not in ("PENDING", "RUNNING", "COMPLETING")

    def run_until(self, condition):
        wait_for(lambda: condition() or self.has_ended, seconds=400, pause=0.5)
        assert not self.has_ended, self.log

    def end(self):
        """Waits for the end, and returns the job's state and exit status."""
        wait_for(lambda: self.has_ended, seconds=400, pause=0.5)
        return self["JobState"], int(self["ExitCode"].partition(":")[0])

    def near_time_limit(self):
        """Moves the limit so close that Slurm sends its warning, which it does within 30 seconds."""
        hours, minutes, _ = map(int, self["RunTime"].split(":"))
        sh(f"scontrol update job={self.id} TimeLimit={60 * hours + minutes + 3}")


def _output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout
