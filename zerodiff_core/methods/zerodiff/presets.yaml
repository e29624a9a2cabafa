# Over methods/shared.yaml, each preset extending the one before. docs/method.md explains the differences between the presets.

fast:
  settings:
    generators: [drg, dfg]
    head.width: 64
    head.hidden: 256
    head.temperature: 0.1
    head.dropout: 0.2
    head.iterations: 100
    head.batch: 128
    head.lr: 3.0e-3
    drg.critics: [adv, diff]
    drg.semantics.kind: centred
    drg.semantics.power: 1
    drg.semantics.flatten: 0.15
    drg.layers: slim
    drg.shortcut: 3
    drg.hidden: 64
    drg.critic_hidden: 16
    drg.latent: 16
    drg.diffusion_steps: 4
    drg.denoises: next
    drg.length: 40
    drg.unit: iterations
    drg.batch: 128
    drg.batches: fresh
    drg.critic_steps: 1
    drg.lr: 4.0e-3
    drg.ema: 0.9
    drg.weight_decay: 0
    drg.balanced: true
    drg.critic_weight: 1
    drg.penalty: 10
    drg.adaptive_penalty: false
    drg.energy: 1
    drg.reconstruction: 0
    drg.encoder: false
    dfg.critics: [adv, diff, rep]
    dfg.semantics.kind: centred
    dfg.semantics.power: 1
    dfg.semantics.flatten: 0.15
    dfg.layers: slim
    dfg.shortcut: 3
    dfg.hidden: 64
    dfg.critic_hidden: 16
    dfg.latent: 16
    dfg.diffusion_steps: 4
    dfg.denoises: next
    dfg.length: 1280
    dfg.unit: iterations
    dfg.batch: 128
    dfg.batches: fresh
    dfg.critic_steps: 1
    dfg.lr: 4.0e-3
    dfg.ema: 0.9
    dfg.weight_decay: 0
    dfg.balanced: true
    dfg.critic_weight: 1
    dfg.penalty: 10
    dfg.adaptive_penalty: false
    dfg.energy: 1
    dfg.reconstruction: 0
    dfg.encoder: false
    dfg.r_dropout: 0.5
    dfg.mutual.weight: 1
    dfg.mutual.gamma: 1.5
    dfg.mutual.form: row
    dfg.decoder.weight: 0
    dfg.decoder.frozen: false
    dfg.decoder.normalize: false
    synthesis.steps: 1
  space:
    dfg.semantics.flatten: {low: 0, high: 0.5}
    dfg.semantics.power: [0.5, 1]
    dfg.lr: {low: 2.5e-3, high: 1.0e-2, log: true}
    classifier.r_weight: [0, 0.25, 0.5]

# The paper's text and Table A1. Where they give no value (λ_mu, γ, lengths, the classifier), it is the authors' code's.
paper:
  settings:
    head.width: 2048
    head.hidden: 2048
    head.iterations: 1000
    head.lr: 1.0e-4
    drg.semantics.kind: raw
    drg.layers: authors
    drg.shortcut: 0
    drg.hidden: 4096
    drg.critic_hidden: 4096
    drg.latent: 0
    drg.length: 300
    drg.unit: epochs
    drg.batch: 64
    drg.batches: one
    drg.critic_steps: 5
    drg.lr: 2.0e-4
    drg.ema: 0
    drg.balanced: false
    drg.critic_weight: 1
    drg.energy: 0
    drg.encoder: false
    dfg.semantics.kind: raw
    dfg.layers: authors
    dfg.shortcut: 0
    dfg.hidden: 4096
    dfg.critic_hidden: 4096
    dfg.latent: 0
    dfg.length: 300
    dfg.unit: epochs
    dfg.batch: 64
    dfg.batches: one
    dfg.critic_steps: 5
    dfg.lr: 2.0e-4
    dfg.ema: 0
    dfg.balanced: false
    dfg.critic_weight: 1
    dfg.energy: 0
    dfg.encoder: false
    dfg.r_dropout: 0
    dfg.mutual.weight: 2
    dfg.mutual.form: batch
    synthesis.n_syn: 1440
  by_data:
    awa2: {drg.lr: 5.0e-4, dfg.lr: 5.0e-4, dfg.mutual.weight: 5, synthesis.n_syn: 12000}
    sun: {drg.lr: 1.0e-4, dfg.lr: 1.0e-4, drg.length: 400, dfg.length: 400, dfg.mutual.weight: 1,
          synthesis.n_syn: 400, classifier.lr: 5.0e-4}
  space:
    dfg.lr: {low: 5.0e-5, high: 1.0e-3, log: true}
    dfg.mutual.weight: {low: 0.1, high: 10, log: true}

# Where the authors' code (github.com/FouriYe/ZeroDiff_ICLR25) departs from the paper.
authors:
  settings:
    drg.denoises: current
    drg.batches: last
    drg.lr: 1.0e-4
    dfg.batches: last
    dfg.lr: 1.0e-4
    dfg.critic_weight: 10
    dfg.adaptive_penalty: true
    dfg.reconstruction: 1
    dfg.encoder: true
    dfg.mutual.form: authors
    dfg.decoder.weight: 0.01
  by_data:
    awa2: {drg.lr: 5.0e-4, dfg.lr: 5.0e-4, dfg.mutual.weight: 5, synthesis.n_syn: 5400,
           dfg.decoder.weight: 1, dfg.decoder.frozen: true, dfg.decoder.normalize: true}
    sun: {drg.length: 400, dfg.length: 400, dfg.critic_weight: 1, dfg.mutual.weight: 1,
          dfg.decoder.normalize: true, synthesis.n_syn: 400, classifier.lr: 5.0e-4}
