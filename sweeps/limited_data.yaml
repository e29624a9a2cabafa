# Table 4 and Fig. 5 of the paper: accuracy as each seen class keeps fewer of its training rows.
title: Accuracy with limited training data
methods: [vaegan, sdvae, cegan, dfcaflow, zerodiff, closed_form]
ratios: [1, 0.3, 0.1]
probes: [tsne]

# With no --data, what fits in three minutes on two cores.
quick_start:
  data: [digits]
  methods: [vaegan, zerodiff, closed_form]
  trials: 4
  seeds: 3
  space:  # validation on digits leads past the usual ranges
    space.shrinkage: [0.01, 0.1, 0.3, 0.6, 1]
    classifier.r_weight: [0, 0.25, 0.5, 1]
    kernel.ridge: [1.0e-6, 1.0e-3, 0.03, 1]
    dfg.lr: &rate {low: 2.0e-3, high: 3.0e-2, log: true}
    model.lr: *rate
    model.kl_weight: {low: 0.1, high: 100, log: true}
    dfg.semantics.flatten: &flatten {low: 0, high: 1}
    model.semantics.flatten: *flatten
    semantics.flatten: *flatten
