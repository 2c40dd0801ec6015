#!/usr/bin/env bash
# From the root of the clone, with its environment active:
#
#   sbatch slurm/train.sbatch --config=configs/yelp.py --config.train.batch_size=256
#   sbatch --nodes=2 --gpus-per-node=8 slurm/train.sbatch --config=configs/yelp.py --config.train.batch_size=512
#
# Arguments after the script's name go to train.py. Add your site's --partition and --account before it.
# One task on each node drives all of that node's GPUs, and its workers cut and tokenise on the other cores.
# The signal makes a run save before its time is up. The same command again goes on from there.
#
#SBATCH --job-name=protolens
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
set -euo pipefail

# Some versions of srun do not inherit --cpus-per-task.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python train.py --config.distributed.enabled=true "$@"
