# CATE against its baselines (Sensors 2025, 25(18), 5718, Table 2), with SimCLR and a linear model added.
#
# Two rows use another protocol than CATE's, which is an unlabelled source and the target's labelled clips:
#   e2stn  learns from the source's labels and from the test windows without labels. It sees no label of the target.
#   gecnn  learns from the target's labelled clips alone, as linear does. Its published figures probably come from
#          training on the source's labels, which `--set params.train_on=source` does.
# Both rebuild a published outline, with sizes of our own: see docs/baselines.md.
name: baselines
protocol: cross-corpus
method: cate
tasks:
  - {source: seed, target: seed-iv, classes: &three [negative, neutral, positive]}
  - {source: seed-iv, target: seed, classes: *three}
  - {source: seed, target: seed-v, classes: *three}
  - {source: seed-v, target: seed, classes: *three}
  - {source: seed-iv, target: seed-v, classes: &four [negative, neutral, positive, fear]}
  - {source: seed-v, target: seed-iv, classes: *four}
subjects: all
sessions: [1]
seeds: [0]
params: {epochs: 20, batch_size: 128}  # the paper's, for every method; learning rates are each method's own

studies:
  methods: {method: [cate, jcfa, simclr, contrastive_mixup, dann, gecnn, e2stn, linear]}

demo:
  params: {channels: [F7, F3, F4, F8, T7, T8, O1, O2], pretrain_windows: 256, d_model: 64, d_hidden: 32, d_electrode: 4,
           heads: 1, depth: 1, image_size: 16, width_factor: 0.25, pretrain_epochs: 3, epochs: 6, batch_size: 64,
           lr: 3e-3}

published:
  - source: CATE, Table 2
    study: methods
    scores:
      method=cate:
        {seed->seed-iv: [0.8072, 0.1427], seed-iv->seed: [0.8070, 0.1009], seed->seed-v: [0.6801, 0.1933],
         seed-v->seed: [0.8165, 0.0935], seed-iv->seed-v: [0.6948, 0.1677], seed-v->seed-iv: [0.7517, 0.1401]}
      method=jcfa:
        {seed->seed-iv: [0.6552, 0.1592], seed-iv->seed: [0.6633, 0.1115], seed->seed-v: [0.5407, 0.2326],
         seed-v->seed: [0.7973, 0.1232], seed-iv->seed-v: [0.6406, 0.2322], seed-v->seed-iv: [0.6176, 0.1523]}
      method=contrastive_mixup:
        {seed->seed-iv: [0.6023, 0.1556], seed-iv->seed: [0.6324, 0.1647], seed->seed-v: [0.5111, 0.2066],
         seed-v->seed: [0.7221, 0.1423], seed-iv->seed-v: [0.5325, 0.2034], seed-v->seed-iv: [0.5978, 0.1836]}
      method=dann:
        {seed->seed-iv: [0.4520, 0.2431], seed-iv->seed: [0.6289, 0.0867], seed->seed-v: [0.4653, 0.2352],
         seed-v->seed: [0.6227, 0.1260], seed-iv->seed-v: [0.3691, 0.1489], seed-v->seed-iv: [0.3350, 0.1735]}
  - source: CATE, Table 2, quoted from other papers
    study: methods
    scores:
      method=gecnn:
        {seed->seed-iv: [0.5725, 0.0753], seed-iv->seed: [0.5802, 0.0703]}
      method=e2stn:
        {seed->seed-iv: [0.6124, 0.1514], seed-iv->seed: [0.6051, 0.0541]}
