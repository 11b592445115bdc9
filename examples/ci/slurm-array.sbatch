#!/bin/sh
#SBATCH --job-name=subagent
#SBATCH --array=1-4
#SBATCH --output=shard-%a.log
#
# Runs tasks.csv as an array job, and joins the results when every shard has ended:
#   job=$(sbatch --parsable slurm-array.sbatch)
#   sbatch --dependency="afterany:$job" --wrap 'subagent runs merge shard-*.json --format json > result.json'
# Each shard has a budget of its own. They share your cache, to which nobody else must be able to write.
exec subagent parallel --file tasks.csv --read-only --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --cache --cache-dir "$HOME/.cache/subagent" --max-cost 1.25 --format json > "shard-$SLURM_ARRAY_TASK_ID.json"
