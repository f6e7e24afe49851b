name: toy
protocol: cross-corpus
method: cate
datasets:
  origin: {features: ../origin.csv}
  toy: {features: ../toy.csv}
tasks:
- {source: origin, target: toy}
sessions: [1]
seeds: [0]
params: {scaling: zscore, scaling_fit: train, validation: 0.0, epoch_selection: last, split: last, pretrain_windows: null,
  d_model: 4, d_hidden: 4, dropout: 0.1, variant: full, noise_cap: 0.05, noise_gain: 0.1, wavelet: haar, mask_prob: 0.05,
  detail_rule: keep, align_weight: 1.0, style_weight: 1.0, gram: mean, fusion_ratio: 0.5, clip_norm: 1.0, plateau_patience: 5,
  plateau_factor: 0.5, width: 4, drop_channels: 0.1, d_electrode: 2, noise_sd: 0.1, bin_prob: 0.1, pretrain_contrast_weight: 0.2,
  contrast_weight: 0.1, gain_sd: 0.1, backbone: mlp2, width_factor: 0.015625, pretrain_epochs: 2, epochs: 3, batch_size: 16,
  lr: 0.01}
studies:
  s:
    method: [cate, '../my_method.py:MyMethod', linear, jcfa, simclr, erm]
published: []
device: auto
compute_dtype: float32
compile: false
keep_models: true
subjects: all
