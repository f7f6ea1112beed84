# shellcheck shell=bash
# Running only what is stale. svda/recipe/refresh.py does the work.

recipe() { "$SVDA_PYTHON" -P -m "svda.recipe.$1" "${@:2}"; }

# refresh STAMP TOOL ARGUMENT...: run a tool, named from the recipe's root, unless its outputs are fresh.
refresh() {
  if [ -n "${SVDA_PLAN:-}" ]; then
    printf '%s\0' "$1" "$SVDA_ROOT/$2" "${@:3}" && echo
  else
    recipe refresh "$1" "$SVDA_ROOT/$2" "${@:3}"
  fi
}

# why_stale STEP...: print why some work in these steps must be done, or nothing. They only list their commands.
why_stale() {
  local step
  for step; do SVDA_PLAN=1 bash "$step"; done | recipe refresh || [ $? = 3 ]
}
