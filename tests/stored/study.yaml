title: A stored sweep
data: [toy]
methods: [zerodiff, closed_form]
ratios: [0.5]
trials: 2
seeds: 1
folds: 1
workers: 1
device: cpu
precision: float32
set:
  checkpoints: 2
  head: {width: 6, hidden: 8, iterations: 10, batch: 16}
  drg: {hidden: 8, critic_hidden: 4, latent: 2, length: 40, batch: 16}
  dfg: {hidden: 8, critic_hidden: 4, latent: 2, length: 40, batch: 16}
