# shellcheck shell=bash disable=SC2034
# Sourced by every step. A step that is run alone takes run.sh's options, and reruns just itself.
set -euo pipefail

if [ -z "${SVDA_IN_RUN:-}" ]; then
  number=$(basename "$0" | cut -c2)
  exec bash "$(dirname "$0")/../run.sh" "$@" --stage "$number" --stop-stage "$number"
fi
. "$SVDA_ROOT/steps/freshness.sh"

exp=$svda_exp
data=$exp/data
systems=$svda_systems
durations=${svda_durations//,/ }
backend_utt2spk=$data/backend/utt2spk.$svda_backend_gender

# A set that is part of another, as the back end often is of the training set, shares its features and i-vectors.
owner() { cat "$data/$1/part-of" 2>/dev/null || echo "$1"; }

plda=plda
if [ -d "$data/adapt" ]; then plda=adapted-plda; fi

# The sets with audio or features of their own: none, if the data came with embeddings.
sets=
for set in train backend adapt test enroll; do
  if [ -e "$data/$set/wav.scp" ] || [ -e "$data/$set/feats.scp" ]; then sets="$sets $set"; fi
done

# A fusion leaves all the training to its parts.
trained=$systems
if [ -n "$svda_parts" ]; then sets='' trained=''; fi

# Tables that came with the data are used as they are.
table() { if [ -e "$data/$1/$2.scp" ]; then echo "scp:$data/$1/$2.scp"; else echo "scp:$exp/$3.scp"; fi; }
feats() { table "$1" feats "features/$1.feats"; }
vad() { table "$1" vad "features/$1.vad"; }
ivectors() { table "$(owner "$1")" embeddings "ivectors/$(owner "$1")"; }
output() { echo "ark,scp:$exp/$1.ark,$exp/$1.scp"; }

align() {
  refresh "alignments-$1" bin/align-frames --conf=align --jobs \
    "$exp/ubm/final.ubm" "$(feats "$1")" "$(vad "$1")" "$(output "alignments/$1")"
}

has_sweep() { [ -n "$trained" ] && { [ "$svda_projection" = all ] || [ -n "$svda_sweep_dims$svda_sweep_costs" ]; }; }
