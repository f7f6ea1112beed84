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
if has network; then
  refresh network bin/fetch-network @network @network_file
  refresh data bin/check-data --conf=data,audio --audio-only=true --jobs @source @data
else
  refresh data bin/check-data --conf=data,audio,mfcc --jobs @source @data
fi
