#!/usr/bin/env bash
# Run a command beside a private one-node Slurm on loopback: tests/slurm.sh pytest tests/test_cluster.py
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
home=$(mktemp -d) node=$(hostname -s) pids=()
chmod 755 "$home"
trap 'kill "${pids[@]}" 2>/dev/null; wait; rm -rf "$home"' EXIT

mungekey --create --keyfile="$home/munge.key"
munged --foreground --force --socket="$home/munge.socket" --key-file="$home/munge.key" \
  --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" >"$home/munge.log" 2>&1 &
pids+=($!)

export SLURM_CONF=$home/slurm.conf
mkdir "$home/state" "$home/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$home/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ReturnToService=2
MaxArraySize=4
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=batch Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
CONF
for _ in {1..50}; do [ -S "$home/munge.socket" ] || sleep 0.1; done
slurmctld -D >"$home/slurmctld.log" 2>&1 &
pids+=($!)
slurmd -D >"$home/slurmd.log" 2>&1 &
pids+=($!)

ready() { [ "$(sinfo --noheader --partition=batch --format=%T 2>/dev/null)" = idle ]; }
for _ in {1..60}; do ready || sleep 0.5; done
ready || { tail "$home"/*.log >&2 && exit 1; }
SVDA_TEST_SLURM=1 "$@"
