# ZeroDiff++, over ZeroDiff's presets. The supplement gives none of these values: see docs/method.md.

fast:
  settings:
    dfg.branches: [w, m]
    dfg.w.beta_max: 2
    dfg.w.weight: 1
    dfg.w.distillation: 1
    dfg.m.beta_max: 80
    dfg.m.weight: 1
    dfg.m.distillation: 1
    synthesis.steps: 4
    synthesis.mixing: balanced
  space:
    dfg.w.beta_max: {low: 1, high: 10, log: true}
    dfg.m.beta_max: {low: 30, high: 100, log: true}
