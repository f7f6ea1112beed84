#!/usr/bin/env bash
# Stage 0: prepare the corpus, if there is one, then check the data and keep a clean copy of its tables.
. "$(dirname "$0")/common.sh"

if [ -n "$svda_corpus" ]; then
  svda_data=$exp/corpus
  case $svda_corpus in
    synthetic) from=(--jobs) ;;
    librispeech) from=(--conf=mfcc --conf=vad --jobs --downloads="$exp/downloads" --corpus-dir="$svda_corpus_dir") ;;
    *) from=("$svda_corpus_dir") ;;
  esac
  refresh corpus "local/prepare-$svda_corpus" --conf="$svda_corpus" "${from[@]}" "$svda_data"
fi
refresh data bin/check-data --conf=data --conf=audio --conf=mfcc --jobs "$svda_data" "$data"
