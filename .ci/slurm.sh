#!/usr/bin/env bash
# A one-node SLURM on loopback, for tests/cluster/test_slurm.py. Needs root and Debian's slurmctld,
# slurmd, slurm-client and munge.
#   .ci/slurm.sh start DIR && export SLURM_CONF=DIR/slurm.conf ZTPDIST_TEST_SLURM=1
#   .ci/slurm.sh stop DIR
set -euo pipefail
home=$(realpath -m "$2")
export SLURM_CONF=$home/slurm.conf

if [ "$1" = stop ]; then
    scancel --user "$(id -un)" || true
    for daemon in slurmd slurmctld munged; do
        kill "$(cat "$home/$daemon.pid")" || true
    done
    exit
fi

mkdir -p "$home"/{controller,node}
node=$(hostname -s)
{
    echo "ClusterName=ztpdist"
    echo "SlurmUser=$(id -un)"
    # A requeued job waits for its old credential to expire.
    echo "AuthInfo=socket=$home/munged.socket,cred_expire=5"
    # Loopback only, on ports that no real installation uses.
    echo "SlurmctldHost=$node(127.0.0.1)"
    echo "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny"
    printf '%s\n' SlurmctldPort=26817 SlurmdPort=26818
    printf '%s\n' "StateSaveLocation=$home/controller" "SlurmdSpoolDir=$home/node"
    for daemon in ctld d; do
        echo "Slurm${daemon}PidFile=$home/slurm$daemon.pid"
        echo "Slurm${daemon}LogFile=$home/slurm$daemon.log"
    done
    # No cgroups, and several small jobs at once on a node that claims more than it has.
    printf '%s\n' ProctrackType=proctrack/linuxproc SlurmdParameters=config_overrides KillWait=2
    printf '%s\n' SelectType=select/cons_tres SelectTypeParameters=CR_Core
    echo "SchedulerParameters=batch_sched_delay=0,sched_interval=1"
    echo "NodeName=$node NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000"
    echo "PartitionName=debug Nodes=$node State=UP Default=YES"
    echo "PartitionName=never Nodes=$node State=DOWN"
    echo "PartitionName=percpu Nodes=$node State=DOWN"
    echo "JobSubmitPlugins=lua"
} > "$SLURM_CONF"
# As at sites that want memory asked for by the CPU.
cat > "$home/job_submit.lua" <<'END'
function slurm_job_submit(job, partitions, user)
    if job.partition == "percpu" and job.min_mem_per_cpu == nil then
        slurm.log_user("Use --mem-per-cpu.")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
END
echo "CgroupPlugin=cgroup/v1" > "$home/cgroup.conf"

mungekey --create --force --keyfile "$home/munged.key"
munged --force --key-file "$home/munged.key" --socket "$home/munged.socket" \
    --pid-file "$home/munged.pid" --log-file "$home/munged.log" --seed-file "$home/munged.seed"
slurmctld
slurmd
timeout 30 bash -c 'until sinfo --noheader --partition debug | grep -q idle; do sleep 0.3; done'
