# Tunes the filter band, the window, the model and the augmentation together, on validation clips of the first session
# of BCI Competition IV 2a. No test score steers it. A method ignores the parameters that it lacks.
name: tune-pipeline
protocol: cross-session
method: eegnet
tasks:
  - {target: bci-iv-2a}
params: {validation: 0.25, resample: 125, epochs: 200, optimizer: adamw, schedule: cosine}

studies:
  default: {}
  tuned:
    search: tpe
    budget: 64
    ranges:
      highpass: {choice: [1, 4, 8]}  # each distinct band and window is preprocessed once, so these are choices
      lowpass: {choice: [30, 40]}
      tmin: {choice: [0, 0.5]}
      tmax: {choice: [2.5, 4]}
      method: {choice: [eegnet, shallow_convnet, tangent_space]}
      lr: {log: [3e-4, 1e-2]}
      dropout: {uniform: [0.1, 0.5]}
      C: {log: [0.01, 10]}
      time_shift: {choice: [0, 0.1, 0.25]}
      channel_dropout: {uniform: [0, 0.3]}
      recombination: {choice: [false, true]}

demo:
  params: {epochs: 8, batch_size: 16}
  studies: {tuned: {budget: 8, per_round: 4}}
