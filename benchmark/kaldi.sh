#!/usr/bin/env bash
# The peer: the flow of Kaldi's sre10/v1 recipe, on Kaldi's own programs, one function per step.
# usage: kaldi.sh STEP DATA EXP NJ [ARGUMENT...]     Kaldi's programs must be on PATH.
# Every step runs as NJ single-threaded processes where Kaldi can split it, which is its fastest setting.
set -euo pipefail
step=$1 data=$2 exp=$3 nj=$4
shift 4
export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
mkdir -p "$exp"
cd "$exp"

jobs_of() {
  local job pids=()
  for ((job = 0; job < nj; job++)); do
    "$1" "$job" "${@:2}" &
    pids+=($!)
  done
  for job in "${pids[@]}"; do wait "$job"; done
}

frames() { # JOB SET [SUBSAMPLE]
  add-deltas --delta-window=3 "ark:$2.$1.feats" ark:- |
    apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
    select-voiced-frames ark:- "ark,s,cs:$2.$1.vad" ark:- |
    if [ $# = 3 ]; then subsample-feats --n="$3" ark:- ark:-; else cat; fi
}

mfcc_job() {
  awk -v job="$1" -v nj="$nj" 'NR % nj == job' "$data/$2/wav.scp" |
    compute-mfcc-feats --sample-frequency=8000 --high-freq=3700 --num-ceps=20 --snip-edges=false \
      scp:- "ark:$2.$1.feats"
  compute-vad --vad-energy-threshold=5.5 "ark:$2.$1.feats" "ark:$2.$1.vad"
}
mfcc() { jobs_of mfcc_job "$1"; }

select_job() { frames "$1" train 5 | gmm-gselect --n="$2" final.dubm ark:- "ark:gselect.$1"; }
gmm_job() { frames "$1" train 5 | "$2-global-acc-stats" --gselect="ark,s,cs:gselect.$1" "$3" ark:- "$1.gacc"; }
gmm_em() { # gmm|fgmm MODEL GSELECT
  jobs_of select_job "$3"
  for _ in 1 2 3 4; do
    jobs_of gmm_job "$1" "$2"
    "$1-global-sum-accs" all.sum ./*.gacc
    "$1-global-est" --remove-low-count-gaussians=false --min-gaussian-weight=1e-4 "$2" all.sum "$2"
  done
}
has_full_covariance() { command -v fgmm-global-est >/dev/null; }

ubm() { # GAUSSIANS
  for ((job = 0; job < nj; job++)); do frames "$job" train; done |
    gmm-global-init-from-feats --num-threads="$nj" --num-frames=500000 --num-iters=20 --num-gauss="$1" \
      --num-gauss-init=$(($1 / 2)) --min-gaussian-weight=1e-4 --remove-low-count-gaussians=false ark:- final.dubm
  gmm_em gmm final.dubm 30
  gmm-global-to-fgmm final.dubm final.ubm
  if has_full_covariance; then
    gmm_em fgmm final.ubm 20
    fgmm-global-to-gmm final.ubm final.dubm
  fi
}

align_job() {
  local scorer=gmm model=final.dubm
  if has_full_covariance; then scorer=fgmm model=final.ubm; fi
  frames "$1" "$2" | gmm-gselect --n=20 final.dubm ark:- ark:- |
    "$scorer-global-gselect-to-post" --min-post=0.025 "$model" ark:<(frames "$1" "$2") ark,s,cs:- "ark:$2.$1.post"
}
align() { jobs_of align_job "$1"; }

tv_init() { ivector-extractor-init --use-weights=false --ivector-dim="$1" final.ubm final.ie; }
tv_job() { frames "$1" train | ivector-extractor-acc-stats final.ie ark:- "ark,s,cs:train.$1.post" "$1.iacc"; }
tv_iteration() {
  jobs_of tv_job
  ivector-extractor-sum-accs ./*.iacc all.sum
  ivector-extractor-est --num-threads="$nj" final.ie all.sum final.ie
  rm ./*.iacc all.sum
}

extract_job() {
  frames "$1" "$2" |
    ivector-extract --compute-objf-change=false final.ie ark:- "ark,s,cs:$2.$1.post" "ark:$2.$1.ivectors"
}
extract() {
  jobs_of extract_job "$1"
  cat "$1".*.ivectors | ivector-normalize-length ark:- "ark:$1.ark"
}

lda() { ivector-compute-lda --dim="$3" "ark:$1" "ark:$2" transform.mat; } # VECTORS UTT2SPK DIMENSION
projected() { ivector-transform transform.mat "ark:$1" ark:- | ivector-normalize-length ark:- "ark:$1.projected"; }
plda() { projected "$1" && ivector-compute-plda ark:spk2utt "ark:$1.projected" plda; }
score_job() { ivector-plda-scoring plda "ark:$2" "ark:$2" "$(printf 'trials.%03d' "$1")" "scores.$1"; }
score() { projected "$1" && jobs_of score_job "$1.projected"; }
eer() { compute-eer "$1" >eer; }

# For data whose enrolment and test sets are the same utterances, which Kaldi then processes once.
back_end() { # LDA DIMENSION
  awk '{ list[$2] = list[$2] " " $1 } END { for (s in list) print s list[s] }' "$data/train/utt2spk" >spk2utt
  lda train.ark "$data/train/utt2spk" "$1"
  plda train.ark
  projected test.ark
  cut -d' ' -f1,2 "$data/test/trials" >trials.000
  score_job 0 test.ark.projected
  paste -d' ' scores.0 "$data/test/trials" | cut -d' ' -f3,6 | eer -
}

"$step" "$@"
