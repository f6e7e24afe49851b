name: odd
protocol: cross-corpus
method: linear
datasets:
  narrow: {features: ../narrow.csv}
  blocks: {features: ../blocks.csv}
  noclip: {features: ../noclip.csv}
  toy: {features: ../toy.csv}
  pat: {features: ../pat.csv}
tasks:
- {source: narrow, target: blocks}
- {source: narrow, target: noclip}
sessions: [1]
seeds: [0]
params: {scaling: zscore, scaling_fit: train, validation: 0.0, epoch_selection: last, split: last, pretrain_windows: null,
  batch_size: 128, pretrain_epochs: 1, pretrain_batch_size: 256, pretrain_lr: 0.0005, d_model: 4, d_hidden: 4, dropout: 0.1,
  variant: full, noise_cap: 0.05, noise_gain: 0.1, wavelet: haar, mask_prob: 0.05, detail_rule: keep, align_weight: 1.0, style_weight: 1.0,
  gram: mean, fusion_ratio: 0.5, clip_norm: 1.0, plateau_patience: 5, plateau_factor: 0.5, epochs: 2}
studies:
  m:
    method: [linear, cate]
published: []
device: auto
compute_dtype: float32
compile: false
keep_models: false
subjects: all
