# Table 4 and Fig. 5 of the paper: accuracy as each seen class keeps fewer of its training rows.
title: Accuracy with limited training data
methods: [vaegan, sdvae, cegan, dfcaflow, zerodiff, closed_form]
ratios: [1, 0.3, 0.1]
probes: [tsne]

# With no --data, what fits in three minutes on two cores.
quick_start:
  data: [digits]
  methods: [vaegan, zerodiff, closed_form]
  trials: 6
  seeds: 3
