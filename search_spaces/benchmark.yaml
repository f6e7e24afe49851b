# The classical baselines and the networks for raw EEG, across the two sessions of BCI Competition IV 2a: 63 trials.
# See docs/classical.md and docs/networks.md.
name: benchmark
protocol: cross-session
method: [tangent_space, csp_lda, mdm, xdawn, eegnet, shallow_convnet, eeg_conformer]
tasks:
  - {target: bci-iv-2a}  # trains on session 1, tests on 2
params:
  highpass: 4
  lowpass: 38
  # The networks' options, which the classical methods ignore.
  epochs: 200
  optimizer: adamw
  schedule: cosine

demo:
  params: {resample: 100, tmax: 2, epochs: 15, batch_size: 16, lr: 5e-3, depth: 1}
