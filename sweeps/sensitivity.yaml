# Fig. 4 of the paper. At γ = 0 the noise-to-data weight is 1, which is the mutual loss without it.
title: Sensitivity to N_syn and γ
methods:
  zerodiff:
  N_syn: {method: zerodiff, vary: {synthesis.n_syn: [1, 10, 100, 1000]}}
  γ: {method: zerodiff, vary: {dfg.mutual.gamma: [0, 0.5, 1.5, 3]}}
against: zerodiff
vary:
  classifier.kind: [cosine, softmax]
labels: {synthesis.n_syn: N_syn, dfg.mutual.gamma: γ}
ratios: [1]
trials: 1  # the preset's values, so that all values of N_syn share one training
