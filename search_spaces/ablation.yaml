# CATE's ablation (Sensors 2025, 25(18), 5718): six cross-corpus tasks, four studies, 1,840 trials.
name: ablation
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
params: {pretrain_epochs: 200, epochs: 20}

studies:
  components: {variant: [full, no_nerm, no_wtrm, no_pretrain]}
  noise: {noise_cap: [0.01, 0.02, 0.03, 0.05, 0.07]}
  mask: {mask_prob: [0.01, 0.05, 0.1, 0.2, 0.3]}
  fusion: {fusion_ratio: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}

demo:
  params: {d_model: 64, d_hidden: 32, pretrain_epochs: 4, epochs: 8, batch_size: 64, lr: 3e-3}

published:
  # Means only: four of this table's standard deviations repeat those of other methods in Table 2.
  - source: CATE, Table 3
    study: components
    scores:
      variant=full:
        {seed->seed-iv: 0.8072, seed-iv->seed: 0.8070, seed->seed-v: 0.6801,
         seed-v->seed: 0.8165, seed-iv->seed-v: 0.6948, seed-v->seed-iv: 0.7517}
      variant=no_nerm:
        {seed->seed-iv: 0.7366, seed-iv->seed: 0.7450, seed->seed-v: 0.5236,
         seed-v->seed: 0.7985, seed-iv->seed-v: 0.6653, seed-v->seed-iv: 0.7051}
      variant=no_wtrm:
        {seed->seed-iv: 0.7382, seed-iv->seed: 0.7899, seed->seed-v: 0.5037,
         seed-v->seed: 0.7461, seed-iv->seed-v: 0.6444, seed-v->seed-iv: 0.6662}
      variant=no_pretrain:
        {seed->seed-iv: 0.7752, seed-iv->seed: 0.7625, seed->seed-v: 0.6236,
         seed-v->seed: 0.7905, seed-iv->seed-v: 0.6240, seed-v->seed-iv: 0.7186}
  - source: CATE, Table A5
    study: fusion
    metric: accuracy
    scores:
      fusion_ratio=0.1: {seed-iv->seed-v: [0.6708, 0.1607]}
      fusion_ratio=0.2: {seed-iv->seed-v: [0.6792, 0.1658]}
      fusion_ratio=0.3: {seed-iv->seed-v: [0.6868, 0.1668]}
      fusion_ratio=0.4: {seed-iv->seed-v: [0.6913, 0.1720]}
      fusion_ratio=0.5: {seed-iv->seed-v: [0.6948, 0.1677]}
      fusion_ratio=0.6: {seed-iv->seed-v: [0.6948, 0.1617]}
      fusion_ratio=0.7: {seed-iv->seed-v: [0.6937, 0.1651]}
      fusion_ratio=0.8: {seed-iv->seed-v: [0.6830, 0.1761]}
      fusion_ratio=0.9: {seed-iv->seed-v: [0.6813, 0.1960]}
  - source: CATE, Table A5
    study: fusion
    metric: precision
    scores:
      fusion_ratio=0.1: {seed-iv->seed-v: [0.6752, 0.1891]}
      fusion_ratio=0.2: {seed-iv->seed-v: [0.6827, 0.1910]}
      fusion_ratio=0.3: {seed-iv->seed-v: [0.6879, 0.1908]}
      fusion_ratio=0.4: {seed-iv->seed-v: [0.6933, 0.1942]}
      fusion_ratio=0.5: {seed-iv->seed-v: [0.6946, 0.1942]}
      fusion_ratio=0.6: {seed-iv->seed-v: [0.6827, 0.2095]}
      fusion_ratio=0.7: {seed-iv->seed-v: [0.6821, 0.2115]}
      fusion_ratio=0.8: {seed-iv->seed-v: [0.6807, 0.2103]}
      fusion_ratio=0.9: {seed-iv->seed-v: [0.6643, 0.2240]}
  - source: CATE, Table A5
    study: fusion
    metric: f1
    scores:
      fusion_ratio=0.1: {seed-iv->seed-v: [0.6282, 0.1869]}
      fusion_ratio=0.2: {seed-iv->seed-v: [0.6357, 0.1924]}
      fusion_ratio=0.3: {seed-iv->seed-v: [0.6456, 0.1922]}
      fusion_ratio=0.4: {seed-iv->seed-v: [0.6508, 0.1956]}
      fusion_ratio=0.5: {seed-iv->seed-v: [0.6531, 0.1910]}
      fusion_ratio=0.6: {seed-iv->seed-v: [0.6496, 0.1859]}
      fusion_ratio=0.7: {seed-iv->seed-v: [0.6458, 0.1889]}
      fusion_ratio=0.8: {seed-iv->seed-v: [0.6337, 0.1993]}
      fusion_ratio=0.9: {seed-iv->seed-v: [0.6333, 0.2209]}
  - source: CATE, Table A5
    study: fusion
    metric: auroc
    scores:
      fusion_ratio=0.1: {seed-iv->seed-v: [0.8611, 0.1359]}
      fusion_ratio=0.2: {seed-iv->seed-v: [0.8629, 0.1397]}
      fusion_ratio=0.3: {seed-iv->seed-v: [0.8656, 0.1409]}
      fusion_ratio=0.4: {seed-iv->seed-v: [0.8682, 0.1423]}
      fusion_ratio=0.5: {seed-iv->seed-v: [0.8699, 0.1454]}
      fusion_ratio=0.6: {seed-iv->seed-v: [0.8708, 0.1465]}
      fusion_ratio=0.7: {seed-iv->seed-v: [0.8684, 0.1502]}
      fusion_ratio=0.8: {seed-iv->seed-v: [0.8648, 0.1511]}
      fusion_ratio=0.9: {seed-iv->seed-v: [0.8636, 0.1535]}
  - source: CATE, Table A5
    study: fusion
    metric: auprc
    scores:
      fusion_ratio=0.1: {seed-iv->seed-v: [0.7782, 0.1785]}
      fusion_ratio=0.2: {seed-iv->seed-v: [0.7856, 0.1799]}
      fusion_ratio=0.3: {seed-iv->seed-v: [0.7910, 0.1803]}
      fusion_ratio=0.4: {seed-iv->seed-v: [0.7972, 0.1814]}
      fusion_ratio=0.5: {seed-iv->seed-v: [0.8019, 0.1839]}
      fusion_ratio=0.6: {seed-iv->seed-v: [0.8044, 0.1849]}
      fusion_ratio=0.7: {seed-iv->seed-v: [0.8012, 0.1879]}
      fusion_ratio=0.8: {seed-iv->seed-v: [0.7952, 0.1881]}
      fusion_ratio=0.9: {seed-iv->seed-v: [0.7960, 0.1894]}
