# Fig. 3 of the paper: features from cross-entropy against those from the contrastive loss.
title: Cross-entropy against contrastive features
methods: [clswgan, vaegan, cegan]
vary:
  extractor.views: [ce, sc]
ratios: [1]
trials: 4
