#!/usr/bin/env bash
# Stage 8: measure the error rates and write the report.
. "$(dirname "$0")/common.sh"

refresh results bin/make-report --conf=results @root
