#!/usr/bin/env bash
# Stage 0: prepare the corpus, if there is one, then check the data and keep a clean copy of its tables.
. "$(dirname "$0")/common.sh"

case $corpus in
  "") ;;
  synthetic) refresh corpus local/prepare-synthetic --conf=synthetic --jobs @source ;;
  librispeech)
    refresh corpus local/prepare-librispeech --conf=librispeech,mfcc,vad --jobs \
      --downloads=@downloads --corpus-dir=@corpus_dir @source
    ;;
  *) refresh corpus "local/prepare-$corpus" --conf="$corpus" @corpus_dir @source ;;
esac
refresh data bin/check-data --conf=data,audio,mfcc --jobs @source @data
