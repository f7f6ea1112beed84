#!/usr/bin/env bash
# Stage 0: prepare the corpus, if there is one, then check the data and keep a clean copy of its tables.
. "$(dirname "$0")/common.sh"

prepare=$SVDA_ROOT/local/prepare-$corpus
case $corpus in
  "") ;;
  synthetic) refresh "$prepare" --config="$conf/synthetic.conf" "${jobs[@]}" "$source" ;;
  librispeech)
    refresh "$prepare" --config="$conf/librispeech.conf" --config="$conf/mfcc.conf" --config="$conf/vad.conf" \
      "${jobs[@]}" --downloads="$exp/downloads" --corpus-dir="$corpus_dir" "$source"
    ;;
  *) refresh "$prepare" --config="$conf/$corpus.conf" "$corpus_dir" "$source" ;;
esac

if [ -n "$network" ]; then refresh fetch-network "$network" "$exp/network/network.onnx"; fi

if [ "$vectors" = "$exp/ivectors" ]; then front_end=--config=$conf/mfcc.conf; else front_end=--audio-only=true; fi
refresh check-data --config="$conf/data.conf" --config="$conf/audio.conf" "$front_end" "${jobs[@]}" "$source" "$data"

if [ -n "$durations" ] && [ -f "$data/test/embeddings.scp" ]; then
  fail "--durations cuts audio or features, and this data has only embeddings. Leave it out."
elif [ ! -d "$data/backend" ] && [ "$systems" != cosine ]; then
  fail "$source has no train/, which --projection $projections needs. Add one, or use --projection cosine."
elif [ "$backend_gender" != all ] && [ ! -s "$data/backend/utt2spk.$backend_gender" ]; then
  fail "the back end's spk2gender has no speaker of --backend-gender $backend_gender. Add some."
fi
