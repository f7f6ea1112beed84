#!/usr/bin/env bash
# Stage 8: measure the error rates and write the report.
. "$(dirname "$0")/common.sh"

refresh make-report --config="$conf/results.conf" "$exp"
