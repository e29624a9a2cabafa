# Table 4 of the paper: accuracy as each seen class keeps fewer of its training rows.
title: Accuracy with limited training data
data: [digits]
methods: [zerodiff]
ratios: [1, 0.3, 0.1]
