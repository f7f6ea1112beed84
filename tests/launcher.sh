#!/usr/bin/env bash
# A minimal launcher with Kaldi's contract: [options] JOB=1:N log command...
# It notes each call in ./calls. A file ./fail.N makes job N fail, as many times as the file has lines.
echo "$*" >>calls
while [[ $1 == --* ]]; do shift 2; done
range=${1#JOB=} log=$2
shift 2
command="$*" pids=() status=0
for ((job = ${range%:*}; job <= ${range#*:}; job++)); do
  line=${command//JOB/$job}
  if [ -s "fail.$job" ]; then
    rest=$(tail -n +2 "fail.$job") && printf %s "$rest" >"fail.$job"
    line='echo the node caught fire; kill -9 $$'
  fi
  env -i PATH="$PATH" bash -c "($line) >${log//JOB/$job} 2>&1" &
  pids+=($!)
done
for pid in "${pids[@]}"; do wait "$pid" || status=1; done
exit $status
