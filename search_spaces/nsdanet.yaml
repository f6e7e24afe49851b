# NSDANet's components, across sessions of BCI Competition IV 2a and 2b: 162 trials. See docs/nsdanet.md.
name: nsdanet
protocol: cross-session
method: nsdanet
tasks:
  - {target: bci-iv-2a}  # trains on session 1, tests on 2
  - {target: bci-iv-2b}  # trains on sessions 1-3, tests on 4-5
subjects: all
seeds: [0]
params: {epochs: 2000}

studies:
  components: {attention: [nonstationary, plain], adaptation: [true, false], recombination: [true, false]}
  # At 0 the model still adapts a little, because the test session passes through BatchNorm.
  discrepancy: {nwd_weight: [0, 1]}

demo:
  params:
    {d_model: 8, heads: 2, depth: 1, pool_size: 250, pool_stride: 125, dropout: 0.1, nwd_ramp: 10,
     epochs: 15, batch_size: 18, lr: 1e-2}

published:
  # NSDANet's own figures were not available. These are of the model that it builds on, whose code keeps the best test epoch.
  - source: EEG-TransNet, probably at its best test epoch
    study: components
    scores:
      attention=plain, adaptation=false, recombination=true: {bci-iv-2a: 0.8503, bci-iv-2b: 0.8911}
