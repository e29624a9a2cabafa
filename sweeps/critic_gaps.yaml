# Fig. 7 of the paper: Δ_adv and Δ_diff over training.
title: Critic gaps with and without the mutual loss
methods:
  zerodiff:
  no mutual loss: {method: zerodiff, set: {dfg.mutual.weight: 0}}
against: zerodiff
probes: [critic_gaps]
set:  # long enough for a critic to memorise
  dfg.length: 600
  checkpoints: 8
  stop_early: false
ratios: [1, 0.1]
trials: 1
