# Tunes CATE's fine-tuning on validation clips. No test score steers it.
name: tune
tasks:
  - {source: seed, target: seed-iv, classes: [negative, neutral, positive]}
params: {validation: 0.25}   # the share of each class's fine-tuning clips on which configs are compared

studies:
  default: {}                # the config without tuning, to compare with
  tuned:
    search: tpe              # or random
    budget: 45               # how many configs to try
    per_round: 9             # how many train together, before their scores steer the next round
    halving: 3               # 9 configs for a ninth of the epochs, the best 3 for a third, the best for all
    ranges:
      lr: {log: [1e-4, 1e-2]}
      weight_decay: {log: [1e-5, 1e-1]}
      dropout: {uniform: [0, 0.5]}
      fusion_ratio: {uniform: [0.1, 0.9]}
      plateau_patience: {integer: [1, 8]}
      batch_size: {choice: [64, 128]}

demo:
  params: {d_model: 64, d_hidden: 32, pretrain_epochs: 4, epochs: 9}
  studies: {tuned: {budget: 18}}
