# What unlabelled rows and a few examples add to a trained model.
title: Learning from unlabelled rows and from examples
methods: [zerodiff, closed_form]
ratios: [1, 0.1]
adapt: true
probes: [adaptation]
trials: 1
