name: lo
protocol: leave-one-subject-out
method: linear
datasets:
  origin: {features: ../origin.csv}
  toy: {features: ../toy.csv}
  pat: {features: ../pat.csv}
tasks:
- {target: toy}
- {target: pat}
seeds: [0]
params: {scaling: zscore, scaling_fit: train, validation: 0.2, epoch_selection: validation, validation_split: subjects, sample: window,
  clip_windows: 250, clip_crop: equal, epochs: 2, batch_size: 128, lr: 0.01, weight_decay: 0.001}
studies:
  g:
    epochs: [2, 3]
  s:
    search: random
    ranges:
      lr:
        log: [0.001, 0.1]
    budget: 2
    per_round: 8
    seed: 0
published: []
device: auto
compute_dtype: float32
compile: false
keep_models: true
subjects: all
sessions: all
