#!/usr/bin/env bash
# One shard of a job array, or else its merge; submit.sh starts both. Add your cluster's resources below,
# such as --partition, --gres=gpu:1, --cpus-per-task, --mem and --time.
#SBATCH --job-name=dissensus
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
count=$1 folder=$2 out=$3
shift 3
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  exec dissensus "$@" --shards "$folder" --shard "$SLURM_ARRAY_TASK_ID/$count"
elif [[ $1 == lens ]]; then
  exec dissensus lens merge --shards "$folder" --out "$out"
else
  exec dissensus "$@" --shards "$folder" --out "$out"
fi
