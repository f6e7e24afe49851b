# Repeats MOABB's within-session accuracies on Kalunga2016: SSVEP, 12 subjects, 4 classes. See docs/classical.md.
#   git clone https://github.com/sylvchev/dataset-ssvep-exoskeleton data/kalunga
name: kalunga
protocol: within-session
method: [tangent_space, mdm]
datasets:
  kalunga: {reader: kalunga.py:Kalunga, folder: ../data/kalunga, events: [rest, 13Hz, 17Hz, 21Hz], clip: [2, 4]}
tasks: [{target: kalunga}]
params:
  # MOABB's folds: five, of shuffled clips. They cut the block of rest clips with which each run begins.
  shuffle: true
  allow_cut_in_recording: true
  filter_bank: [[12.5, 13.5], [16.5, 17.5], [20.5, 21.5]]

published:
  - source: MOABB
    study: methods
    scores:
      method=tangent_space: {kalunga: 0.7086}
      method=mdm: {kalunga: 0.7089}
