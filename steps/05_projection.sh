#!/usr/bin/env bash
# Stage 5: learn each system's projection.
. "$(dirname "$0")/common.sh"

if [ ! -s "$backend_utt2spk" ]; then
  echo "run.sh: error: the back end's spk2gender has no speaker of --backend-gender $svda_backend_gender. Add some." >&2
  exit 1
fi
for system in $trained; do
  case $system in
    svda-*) tool=(bin/train-svda --conf=svda --strategy="${system#svda-}" --jobs) ;;
    none) tool=(bin/train-centring) ;;
    lda) tool=(bin/train-lda --conf=lda) ;;
    nda) tool=(bin/train-nda --conf=lda --conf=nda) ;;
  esac
  refresh "$system-transform" "${tool[@]}" --utt2session="$data/backend/utt2session" \
    "$(ivectors backend)" "$backend_utt2spk" "$exp/$system/transform.mat"
done
