#!/usr/bin/env bash
# Runs a study's readings or a lens's fit as a job array, and then a job that merges the shards into OUT.
# FOLDER and the model must be where every node sees them. Run it again to redo only what is missing.
#
#   submit.sh 8 shards report study study.toml --dtype bf16 --offline
#   submit.sh 8 shards lens.safetensors lens fit --model MODEL --prompts prompts.jsonl
set -euo pipefail
if (($# < 5)); then
  echo "usage: $0 SHARDS FOLDER OUT (study | lens fit) ARGUMENTS..." >&2
  exit 2
fi
script=$(dirname "$0")/dissensus.sbatch

array=$(sbatch --parsable --array="1-$1" "$script" "$@")
# After any outcome, so that a shard that failed is named in the merge's log.
merge=$(sbatch --parsable --dependency="afterany:${array%%;*}" "$script" "$@")
echo "shards ${array%%;*}"
echo "merge ${merge%%;*}"
