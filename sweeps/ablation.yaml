# Table 3 of the paper, at every ratio and under both classifiers. Each row gets a search of its own.
# With an energy of 0 the critics are G's only teacher, as in the paper.
title: What each part of ZeroDiff adds
methods:
  G alone: {method: zerodiff, set: {generators: dfg, dfg.critics: []}, vary: {dfg.energy: [1]}}
  G + D_adv: {method: zerodiff, set: {generators: dfg, dfg.critics: adv}}
  G + D_adv + D_diff: {method: zerodiff, set: {generators: dfg, dfg.critics: [adv, diff], dfg.mutual.weight: 0}}
  R alone:
    method: zerodiff
    set: {generators: drg, drg.length: 400}
    vary: {dfg.energy: [1]}
    space: {drg.lr: {low: 1.0e-3, high: 1.0e-2, log: true}, drg.semantics.flatten: {low: 0, high: 0.5}}
  no mutual loss: {method: zerodiff, set: {dfg.mutual.weight: 0}}
  zerodiff:
against: zerodiff
vary:
  dfg.energy: [1, 0]
  classifier.kind: [cosine, softmax]
labels: {dfg.energy: energy}
set:  # critics that can teach alone, and time for them to do it
  dfg.critic_hidden: 128
  dfg.critic_steps: 2
  dfg.length: 400
  checkpoints: 10
  stop_early: false
space:
  dfg.critic_weight: {low: 0.3, high: 10, log: true}
  dfg.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
ratios: [1, 0.3, 0.1]
