# CATE on your own recordings. As written, it reads two open PhysioNet datasets:
#   eegmmidb  EEG Motor Movement/Imagery Dataset (Schalk et al.), as the unlabelled source
#   eegmat    EEG During Mental Arithmetic Tasks (Zyma et al.): rest against arithmetic
# Each needs a table of its files, with the columns file, subject and label. docs/tutorial.md shows how to make one.
name: own-data
protocol: leave-one-subject-out  # each class is one recording, so no split within a subject is sound
datasets:
  motor: {recordings: ../data/eegmmidb/recordings.csv, window: 2}
  stress: {recordings: ../data/eegmat/recordings.csv, window: 2}
tasks:
  - {source: motor, target: stress}
studies:
  components: {variant: [full, no_nerm, no_wtrm, no_pretrain]}
