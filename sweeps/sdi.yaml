# Section 1 of the ZeroDiff++ supplement: how unevenly classes scatter, and what the branches do about it.
title: Class scatter under ZeroDiff and ZeroDiff++
methods: [zerodiff, zerodiff++]
against: zerodiff
probes: [sdi]
set: {synthesis.steps: 4}
vary:
  classifier.kind: [cosine, softmax]
ratios: [1]
trials: 1
