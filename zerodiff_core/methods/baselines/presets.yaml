# Over methods/shared.yaml. `paper` has each method's published values for CUB, and `authors` is the same.

clswgan:
  fast:
    settings:
      <<: &wgan
        model.hidden: 256
        model.latent: 16
        model.critic_hidden: 256
        model.critic_steps: 2
        model.length: 240
        model.critic_weight: 1
        model.penalty: 10
        model.adaptive_penalty: false
      model.class_weight: 0.1
    space:
      model.class_weight: {low: 0.01, high: 3, log: true}
  paper:
    settings:
      <<: &published_wgan
        model.hidden: 4096
        model.latent: 0
        model.critic_hidden: 4096
        model.critic_steps: 5
      model.class_weight: 0.01
      model.length: 70
    space: {}
    by_data:
      awa2: {model.lr: 1.0e-5, model.length: 30, synthesis.n_syn: 1800}
      sun: {model.lr: 2.0e-4, model.length: 54, synthesis.n_syn: 400}
      flo: {model.class_weight: 0.1, model.length: 97, synthesis.n_syn: 1200}

vaegan:
  fast:
    settings: &vaegan
      <<: *wgan
      model.critic_hidden: 64
      model.critic_steps: 1
      model.length: 120
      model.kl_weight: 1
    space: &kl
      model.kl_weight: {low: 1, high: 30, log: true}
  paper:
    settings: &published_vaegan
      <<: *published_wgan
      model.critic_weight: 10
      model.adaptive_penalty: true
      model.kl_weight: 1
      model.length: 300
    space: {}
    by_data:
      awa2: {model.lr: 1.0e-5, model.length: 120, synthesis.n_syn: 1800}
      sun: {model.critic_weight: 1, model.length: 400, synthesis.n_syn: 400}
      flo: {model.length: 500, synthesis.n_syn: 1200}

tfvaegan:
  fast:
    settings:
      <<: *vaegan
      model.decoder_weight: 1
      model.feedback: 1
    space:
      <<: *kl
      classifier.r_weight: [0, 0.25, 0.5]
  paper:
    settings:
      <<: *published_vaegan
      model.length: 600
      model.decoder_weight: 0.01
    space: {}
    by_data:
      awa2: {model.lr: 1.0e-5, model.length: 240, model.decoder_weight: 0.1, model.feedback: 0.01, synthesis.n_syn: 1800}
      sun: {model.lr: 1.0e-3, model.critic_weight: 1, model.length: 800, model.feedback: 0.1, synthesis.n_syn: 400}
      flo: {model.length: 1000, model.feedback: 0.5, synthesis.n_syn: 1200}

cegan:
  fast:
    settings:
      <<: *wgan
      model.embedding: 256
      model.comparator_hidden: 16
      model.temperature: 0.1
      model.contrastive_weight: 0.1
    space:
      model.contrastive_weight: {low: 0.003, high: 1, log: true}
      classifier.r_weight: &embedded [0.25, 0.5, 1]
  paper:
    settings:
      <<: *published_wgan
      model.embedding: 2048
      model.comparator_hidden: 2048
      model.contrastive_weight: 0.001
      model.batch: 2048
      model.length: 450
      synthesis.n_syn: 100
      classifier.r_weight: 1
    space: {}
    by_data:
      awa2: {model.batch: 4096, model.length: 130, synthesis.n_syn: 2400}
      sun: {model.comparator_hidden: 1024, model.contrastive_weight: 0.01, model.lr: 5.0e-5, model.batch: 1024, model.length: 1000}
      flo: {model.latent: 512, model.comparator_hidden: 1024, model.contrastive_weight: 0.01, model.length: 750, synthesis.n_syn: 600}

sdvae:
  fast:
    settings:
      model.hidden: 256
      model.latent: 16
      model.embedding: 128
      model.relation_hidden: 16
      model.relation_weight: 30
      model.correlation_weight: 0.1
      model.kl_weight: 1
      model.warm_up: 20
      model.dropout: 0.1
    space:
      <<: *kl
      classifier.r_weight: *embedded
  paper:
    settings:
      model.hidden: 2048
      model.latent: 20
      model.length: 600
      model.embedding: 2048
      model.relation_hidden: 2048
      model.relation_weight: 5
      model.correlation_weight: 0.003
      model.kl_weight: 1
      model.warm_up: 1000
      model.dropout: 0
      model.weight_decay: 1.0e-8
      synthesis.n_syn: 1000
      classifier.r_weight: 1
      classifier.lr: 2.0e-3
      classifier.epochs: 50
    space: {}
    by_data:
      awa2: {model.embedding: 1024, model.relation_weight: 0.5, model.correlation_weight: 1, model.dropout: 0.2, model.lr: 3.0e-5, model.length: 220, model.warm_up: 100, synthesis.n_syn: 5000}
      sun: {model.relation_weight: 30, model.correlation_weight: 0.3, model.dropout: 0.4, model.lr: 3.0e-4, model.length: 400, synthesis.n_syn: 400}
      flo: {model.relation_weight: 3, model.correlation_weight: 0.1, model.dropout: 0.2, model.length: 400, synthesis.n_syn: 1200}

dfcaflow:
  fast:
    settings:
      model.hidden: 256
      model.blocks: 1
      model.condition: 128
      model.noise: 0.1
      model.class_weight: 0.1
      model.prototype_weight: 3
    space:
      model.prototype_weight: {low: 0.3, high: 30, log: true}
  paper:
    settings:
      model.hidden: 2048
      model.blocks: 5
      model.condition: 1024
      model.noise: 0.11
      model.class_weight: 2
      model.prototype_weight: 1
      model.batch: 256
      model.lr: 3.0e-4
      model.weight_decay: 1.0e-5
      model.length: 600
      synthesis.n_syn: 600
      classifier.lr: 1.0e-2
      classifier.epochs: 30
    space: {}
    by_data:
      awa2: {model.blocks: 3, model.noise: 0.15, model.class_weight: 0.01, model.prototype_weight: 4.1, model.length: 500, synthesis.n_syn: 60000, classifier.lr: 1.0e-3}
      sun: {model.blocks: 3, model.noise: 0.15, model.class_weight: 8, model.prototype_weight: 10, model.length: 500, synthesis.n_syn: 120, classifier.lr: 1.0e-3}
      flo: {model.noise: 0.03, model.class_weight: 9, model.prototype_weight: 3, model.length: 300, synthesis.n_syn: 3000, classifier.lr: 5.0e-3}

ddgan:
  fast:
    settings:
      model.hidden: 256
      model.latent: 16
      model.critic_hidden: 256
      model.diffusion_steps: 4
      model.sampling_steps: 4
      model.penalty: 1
      model.length: 600
    space:
      model.penalty: {low: 0.02, high: 10, log: true}
  paper:
    settings:
      model.hidden: 4096
      model.latent: 100
      model.critic_hidden: 4096
      model.penalty: 0.02
      model.lr: 1.6e-4
      model.ema: 0.999
      model.length: 300
    space: {}

zla:
  fast:
    settings:
      <<: *wgan
      classifier.kind: zla
      classifier.epochs: 10
      classifier.lr: 2.0e-3
      classifier.seen_odds: 10
    space: {}
  paper:
    settings:
      <<: *published_wgan
      model.batch: 512
      model.length: 2000
      classifier.kind: zla
      classifier.smoothing: 1
      classifier.lr: 1.0e-4
      classifier.epochs: 60
      classifier.seen_odds: 30
      synthesis.n_syn: 10
    by_data:
      awa2: {classifier.seen_odds: 1000}
      sun: {classifier.seen_odds: 60}

classnorm:
  fast:
    settings:
      model.hidden: 256
      model.scale: 5
      model.lr: 1.0e-3
      model.length: 160
      synthesis.n_syn: 1
    space:
      model.scale: {low: 1.5, high: 15, log: true}
      model.lr: {low: 3.0e-4, high: 3.0e-3, log: true}
  paper:
    settings:
      model.hidden: 1024
      model.scale: 25
      model.batch: 256
      model.lr: 5.0e-4
      model.weight_decay: 1.0e-4
      model.length: 50
      synthesis.n_syn: 1
      classifier.kind: cosine
      classifier.smoothing: 1
    space: {}

closed_form:
  fast:
    settings:
      semantics.kind: centred
      semantics.power: 1
      semantics.flatten: 0
      kernel.width: 0.25
      kernel.ridge: 0.03
    space:
      semantics.flatten: {low: 0, high: 0.5}
      semantics.power: [0.5, 1]
      kernel.width: [0.03, 0.1, 0.3, 1]
      kernel.ridge: [0.001, 0.01, 0.1, 1]
      classifier.smoothing: [0, 0.25, 0.5, 0.75]
  paper:
    settings:
      classifier.kind: cosine
