# For images: what fine-tuning adds to the same backbone, frozen.
title: Fine-tuned against frozen extractors
methods: [zerodiff, closed_form]
set: {extractor.backbone: microsoft/resnet-50}
vary:
  extractor.tune: [none, auto]
ratios: [1, 0.1]
