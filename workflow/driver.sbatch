#!/usr/bin/env bash
# Runs a study's driver as a SLURM job. With ztpdist on the PATH:
#   sbatch --partition=long --time=2-0 --mem=8G driver.sbatch study.yaml
# Requeued, it resumes. It requeues itself shortly before its time limit.
#SBATCH --job-name=ztpdist-driver
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60

trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
# bash runs a trap only between commands, or in `wait`, which then returns early.
ztpdist run "$@" &
while kill -0 $! 2> /dev/null; do
    wait $!
done
wait $!
