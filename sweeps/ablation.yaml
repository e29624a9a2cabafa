# Table 3 of the paper, at every ratio and under both classifiers.
title: What each part of ZeroDiff adds
methods:
  G + D_adv: {method: zerodiff, set: {generators: dfg, dfg.critics: adv}}
  G + D_adv + D_diff: {method: zerodiff, set: {generators: dfg, dfg.critics: [adv, diff], dfg.mutual.weight: 0}}
  R alone: {method: zerodiff, set: {generators: drg}}
  no mutual loss: {method: zerodiff, set: {dfg.mutual.weight: 0}}
  zerodiff:
against: zerodiff
vary:
  classifier.kind: [cosine, softmax]
ratios: [1, 0.3, 0.1]
trials: 1  # the preset's values, so that the rows differ in nothing else
