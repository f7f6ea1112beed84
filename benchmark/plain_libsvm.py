"""SVDA by plain linear libsvm calls, which is the peer of train-svda. libsvm's own threads use every core.

usage: plain_libsvm.py FOLDER ovo          one multi-class call; saves the directions as FOLDER/plain.npy
       plain_libsvm.py FOLDER ovr COUNT    one call for each of the first COUNT speakers
"""

import sys

import numpy as np
import scipy.linalg
import scipy.sparse
from libsvm.svmutil import svm_problem, svm_train

from svda.io.kaldi.vectors import read_labelled
from svda.io.lineage import Lineage

folder, strategy = sys.argv[1:3]
data = read_labelled(f"ark:{folder}/vectors.ark", f"{folder}/utt2spk", Lineage())
vectors = (data.vectors - data.mean) / np.sqrt(data.vectors.var(axis=0, dtype=float).sum())
problem = svm_problem(data.speakers, scipy.sparse.csr_matrix(vectors))  # libsvm's quickest way in
if strategy == "ovr":
    for speaker in range(int(sys.argv[3])):
        np.ctypeslib.as_array(problem.y, (len(vectors),))[:] = data.speakers == speaker
        svm_train(problem, "-q -t 0 -m 1000")
else:
    model, count, dim = svm_train(problem, "-q -t 0"), len(data.sizes), vectors.shape[1]
    support = np.array(model.get_sv_indices()) - 1
    coefficients = np.zeros((count - 1, len(vectors)))
    coefficients[:, support] = [np.ctypeslib.as_array(model.sv_coef[row], (model.l,)) for row in range(count - 1)]
    between = np.zeros((dim, dim))
    for speaker in range(count - 1):
        own, later = slice(*data.bounds[speaker : speaker + 2]), data.bounds[speaker + 1 :]
        rivals = scipy.sparse.csr_array(
            (coefficients[speaker, later[0] :], np.arange(later[0], later[-1]), later - later[0])
        )
        normals = coefficients[speaker:, own] @ vectors[own] + rivals @ vectors
        between += normals.T @ normals
    within = data.subset(np.isin(np.arange(len(vectors)), support)).within_scatter()
    np.save(f"{folder}/plain.npy", scipy.linalg.eigh(between, within)[1][:, dim - 2 * dim // 3 :])
