#!/usr/bin/env bash
# Runs a command (by default a shell) beside a throwaway one-node SLURM. Needs root, and Debian's
# slurm-wlm, munge and iproute2. SLURM's daemons and srun listen on every interface they can see,
# so all of it lives in a network namespace that has only loopback: download weights beforehand.
set -euo pipefail

for program in slurmctld slurmd munged ip; do
    command -v "$program" >/dev/null ||
        { echo "No $program. Run: apt-get install slurm-wlm munge iproute2" >&2; exit 1; }
done
if [ -z "${IN_SLURM_NAMESPACE:-}" ]; then
    IN_SLURM_NAMESPACE=1 exec unshare --net --uts bash "$0" "$@"
fi
hostname localhost
ip link set lo up
# glibc resolves no IPv4 name while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

state=$(mktemp -d)
chmod 755 "$state"
export SLURM_CONF=$state/slurm.conf HF_HUB_OFFLINE=1
cat >"$SLURM_CONF" <<CONF
ClusterName=one
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=localhost Default=YES State=UP
CONF

trap 'scancel --me || true; kill $(jobs -p) || true; wait; rm -rf "$state"' EXIT
mungekey --create --keyfile="$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" >"$state/log" 2>&1 &
sleep 1
slurmctld -D >>"$state/log" 2>&1 &
slurmd -D >>"$state/log" 2>&1 &

node_is_idle() { [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; }
until node_is_idle; do
    [ "$SECONDS" -lt 60 ] || { cat "$state/log" >&2; echo "SLURM did not start." >&2; exit 1; }
    sleep 1
done
"${@:-bash}"
