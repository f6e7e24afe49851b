name: toy
datasets:
  origin:
    features: origin.csv
  toy:
    features: toy.csv
tasks:
- source: origin
  target: toy
params:
  d_model: 4
  d_hidden: 4
  pretrain_epochs: 2
  epochs: 3
  batch_size: 16
  lr: 0.01
  width: 4
  d_electrode: 2
  width_factor: 0.015625
studies:
  s:
    method:
    - cate
    - my_method.py:MyMethod
    - linear
    - jcfa
    - simclr
    - erm
keep_models: true
compute_dtype: float32
compile: false
