# CATE's variants on the data and the folds of kalunga.yaml. It pre-trains, without labels, on the five runs that are
# left out of the evaluation.
name: kalunga-cate
protocol: within-session
method: cate
datasets:
  kalunga: {reader: kalunga.py:Kalunga, folder: ../data/kalunga, events: [rest, 13Hz, 17Hz, 21Hz], clip: [2, 4]}
  excluded: {reader: kalunga.py:Kalunga, folder: ../data/kalunga, excluded: true, window: 2}
tasks: [{name: kalunga, source: excluded, target: kalunga}]
params:
  shuffle: true
  allow_cut_in_recording: true
  batch_size: 16  # a fold trains on about 50 clips
  # The three flicker rates, and their second harmonics.
  bands: {13Hz: [12.5, 13.5], 17Hz: [16.5, 17.5], 21Hz: [20.5, 21.5],
          26Hz: [25.5, 26.5], 34Hz: [33.5, 34.5], 42Hz: [41.5, 42.5]}

studies:
  components: {variant: [full, no_nerm, no_wtrm, no_pretrain]}
