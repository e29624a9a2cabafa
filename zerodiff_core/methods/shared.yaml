# What every method starts from, so that all get the same feature space, classifier and search over them.
# A method takes the settings that it has. `model.*` belongs to the baselines and to plug-ins.

fast:
  settings:
    checkpoints: 7
    stop_early: true
    names.weight: 1
    space.kind: whiten
    space.power: 0.5
    space.shrinkage: 0.6
    space.components: 256
    model.semantics.kind: centred
    model.semantics.power: 1
    model.semantics.flatten: 0.15
    model.length: 1280
    model.shortcut: 3
    model.unit: iterations
    model.batch: 128
    model.lr: 4.0e-3
    model.ema: 0.9
    model.weight_decay: 0
    model.balanced: true
    synthesis.n_syn: 40
    classifier.kind: cosine
    classifier.r_weight: 0.25
    classifier.smoothing: 0.5
    classifier.crowding: 0.25
    classifier.epochs: 4
    classifier.lr: 1.0e-3
    classifier.shortcut: 3
    classifier.seen_odds: 30
    classifier.borrowing: 1
  space:
    names.weight: [4, 2, 1, 0.5, 0.25, 0]  # ties go to the first, and little data cannot tell them apart
    space.shrinkage: [0.3, 0.6, 0.85]
    model.semantics.flatten: {low: 0, high: 0.5}
    model.semantics.power: [0.5, 1]
    model.lr: {low: 2.5e-3, high: 1.0e-2, log: true}  # a lower rate reaches the same score, only later
    classifier.smoothing: [0, 0.4, 0.7, 1]

paper:
  settings:
    extractor.backbone: microsoft/resnet-101
    extractor.joint: ""
    extractor.tune: auto
    extractor.size: 224
    extractor.epochs: 30
    extractor.batch: 128
    extractor.optimizer: sgd
    extractor.lr: 2.5e-3
    checkpoints: 10
    stop_early: false
    space.kind: minmax
    space.power: 1
    model.semantics.kind: raw
    model.shortcut: 0
    model.unit: epochs
    model.batch: 64
    model.lr: 1.0e-4
    model.ema: 0
    model.balanced: false
    synthesis.n_syn: 300
    classifier.kind: softmax
    classifier.epochs: 25
    classifier.smoothing: 0
    classifier.crowding: 0
    classifier.shortcut: 0
  space:
    model.lr: {low: 1.0e-5, high: 1.0e-3, log: true}
