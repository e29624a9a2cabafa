# Fig. 6 of the paper: accuracy by the number of sampling steps.
title: ZeroDiff against DDGAN, by sampling steps
methods:
  zerodiff: {vary: {synthesis.steps: [1, 2, 3, 4]}}
  ddgan: {vary: {model.sampling_steps: [1, 2, 3, 4]}}
labels: {synthesis.steps: steps, model.sampling_steps: steps}
ratios: [1]
trials: 1  # the preset's values, so that all numbers of steps share one training
