#!/usr/bin/env bash
# A launcher with the habits of Kaldi's queue.pl and slurm.pl: it reads conf/, puts the current folder's real path in a
# script without quotes, and gives its jobs only PATH before they source ./path.sh.
[ -f conf/queue.conf ] || exit 1
while [[ $1 == --* ]]; do shift 2; done
range=${1#JOB=} log=$2 here=$(pwd -P)
shift 2
[[ $log == /* ]] && script=${log%.JOB}.sh || script=$here/${log%.JOB}.sh
command="$* >$log 2>&1"
printf 'cd %s\n. ./path.sh\n%s\n' "$here" "${command//JOB/\$1}" >"$script"
for ((job = ${range%:*}; job <= ${range#*:}; job++)); do
  (cd / && env -i PATH="$PATH" bash -c "bash $script $job") || exit 1
done
