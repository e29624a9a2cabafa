# Table 4's headline and Table 3's rows, with networks of the published sizes. It takes hours on a CPU.
title: The published recipes with 10% of the rows
methods:
  zerodiff:
  vaegan: {preset: paper}
  # With one diffusion step and one critic, each of ZeroDiff's generators is an f-VAEGAN.
  vaegan with r:
    method: zerodiff
    set:
      drg: {critics: adv, diffusion_steps: 1, denoises: next, encoder: true, reconstruction: 1, critic_weight: 10, adaptive_penalty: true}
      dfg: {critics: adv, diffusion_steps: 1, mutual.weight: 0, decoder.weight: 0}
  classified on v alone: {method: zerodiff, set: {classifier.r_weight: 0}}
  G + D_adv: {method: zerodiff, set: {generators: dfg, dfg.critics: adv}}
  G + D_adv + D_diff: {method: zerodiff, set: {generators: dfg, dfg.critics: [adv, diff], dfg.mutual.weight: 0}}
  R alone: {method: zerodiff, set: {generators: drg}}
  no mutual loss: {method: zerodiff, set: {dfg.mutual.weight: 0}}
  closed_form: {preset: paper}
preset: authors
against: zerodiff
ratios: [0.1]
trials: 1
folds: 2
seeds: 3
