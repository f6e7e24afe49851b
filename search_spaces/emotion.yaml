# CATE and its baselines between DEAP and DREAMER, and between SEED, SEED-VII and FACED.
#
# Every method here reads the source, so all get the channels that a pair shares: 14 for DEAP and DREAMER, 30 with FACED,
# and 62 within the SEED family. FACED is only a source, because each of its classes is one stretch of clips.
# To run the pairs that you have, delete the others.
name: emotion
protocol: cross-corpus
method: cate
tasks:
  - {source: deap, target: dreamer}
  - {source: dreamer, target: deap}
  - {source: seed, target: seed-vii, classes: &three [negative, neutral, positive]}
  - {source: seed-vii, target: seed, classes: *three}
  - {source: faced, target: seed, classes: *three}
subjects: all
sessions: [1]
seeds: [0]
params:
  rating: valence  # DEAP's and DREAMER's classes are a low and a high rating
  by_valence: true  # FACED's nine emotions become SEED's three
  train_on: source  # for dgcnn and gecnn
  class_weight: balanced  # a subject's ratings are seldom half low and half high
  epochs: 20
  batch_size: 128

studies:
  # An unlabelled source, and the tested subject's labelled clips.
  target_labels: {method: [cate, jcfa, simclr, contrastive_mixup, dann]}
  # A labelled source, and no label of the tested subject. e2stn also sees the test windows, without labels.
  source_labels: {method: [dgcnn, gecnn, e2stn]}

demo:
  subjects: [1, 2, 3]
  params: {channels: [F7, F3, F4, F8, T7, T8, O1, O2], pretrain_windows: 256, d_model: 64, d_hidden: 32, d_electrode: 8,
           heads: 1, depth: 1, image_size: 16, width_factor: 0.25, pretrain_epochs: 3, epochs: 6, batch_size: 64,
           lr: 3e-3}
