# "Benchmarking Domain Generalization on EEG-based Emotion Recognition": Table I and Figure 2.
# The full run wants a GPU. On a CPU, start with --set studies.objectives.backbone=[mlp2] --set studies.schedule=null.
name: generalization
protocol: leave-one-subject-out
method: erm
tasks:
  - {target: seed}
subjects: all
sessions: all
seeds: [0]
params: {sample: clip, clip_windows: 250, epochs: 50, batch_size: 32, lr: 1e-2, weight_decay: 5e-4}

studies:
  objectives:  # Table I, which has no column for group_dro
    method: [erm, dann, rsc, mixup, mmd, coral, group_dro]
    backbone: [mlp2, mlp3, mlp4, resnet18, resnet34, resnet50, dbn]
  schedule:  # Figure 2. The paper's text gives its batch sizes; the epochs are this project's choice
    method: [mixup, mmd, coral]
    backbone: [mlp2, mlp3, mlp4, dbn]
    epochs: [10, 30, 50]
    batch_size: [8, 16, 32]
  # Each SEED film has its own length, so the paper's padding (own) gives its class away. This shows by how much.
  padding: {clip_crop: [equal, own]}

demo:
  subjects: [1, 2, 3]
  params: {clip_windows: 4, width_factor: 0.0625, epochs: 3, batch_size: 16, pretrain_epochs: 2}
  studies:
    schedule: {backbone: [mlp2], epochs: [1, 3], batch_size: [8, 16]}
    padding: {clip_windows: 34}

published:
  - source: Benchmarking Domain Generalization, Table I
    study: objectives
    scores:
      method=erm, backbone=mlp2: {seed: [0.7718, 0.0859]}
      method=erm, backbone=mlp3: {seed: [0.7703, 0.0915]}
      method=erm, backbone=mlp4: {seed: [0.7837, 0.0981]}
      method=erm, backbone=resnet18: {seed: [0.6429, 0.1153]}
      method=erm, backbone=resnet34: {seed: [0.4770, 0.0979]}
      method=erm, backbone=resnet50: {seed: [0.4207, 0.1030]}
      method=erm, backbone=dbn: {seed: [0.6563, 0.0605]}
      method=dann, backbone=mlp2: {seed: [0.7397, 0.1104]}
      method=dann, backbone=mlp3: {seed: [0.7572, 0.0661]}
      method=dann, backbone=mlp4: {seed: [0.7896, 0.1108]}
      method=dann, backbone=resnet18: {seed: [0.5733, 0.1194]}
      method=dann, backbone=resnet34: {seed: [0.5111, 0.1460]}
      method=dann, backbone=resnet50: {seed: [0.4163, 0.0967]}
      method=dann, backbone=dbn: {seed: [0.6800, 0.0722]}
      method=rsc, backbone=mlp2: {seed: [0.7674, 0.0852]}
      method=rsc, backbone=mlp3: {seed: [0.7585, 0.0983]}
      method=rsc, backbone=mlp4: {seed: [0.7941, 0.1047]}
      method=rsc, backbone=resnet18: {seed: [0.6178, 0.1215]}
      method=rsc, backbone=resnet34: {seed: [0.5318, 0.1300]}
      method=rsc, backbone=resnet50: {seed: [0.4163, 0.1068]}
      method=rsc, backbone=dbn: {seed: [0.6533, 0.0796]}
      method=mixup, backbone=mlp2: {seed: [0.7807, 0.0712]}
      method=mixup, backbone=mlp3: {seed: [0.7600, 0.0798]}
      method=mixup, backbone=mlp4: {seed: [0.7733, 0.1002]}
      method=mixup, backbone=resnet18: {seed: [0.7378, 0.1005]}
      method=mixup, backbone=resnet34: {seed: [0.7067, 0.0802]}
      method=mixup, backbone=resnet50: {seed: [0.4844, 0.1070]}
      method=mixup, backbone=dbn: {seed: [0.7393, 0.0597]}
      method=mmd, backbone=mlp2: {seed: [0.7674, 0.1234]}
      method=mmd, backbone=mlp3: {seed: [0.7304, 0.1025]}
      method=mmd, backbone=mlp4: {seed: [0.757, 0.1017]}
      method=mmd, backbone=resnet18: {seed: [0.6859, 0.0839]}
      method=mmd, backbone=resnet34: {seed: [0.6607, 0.1180]}
      method=mmd, backbone=resnet50: {seed: [0.5867, 0.1251]}
      method=mmd, backbone=dbn: {seed: [0.7244, 0.0818]}
      method=coral, backbone=mlp2: {seed: [0.7333, 0.1197]}
      method=coral, backbone=mlp3: {seed: [0.7363, 0.1257]}
      method=coral, backbone=mlp4: {seed: [0.763, 0.1248]}
      method=coral, backbone=resnet18: {seed: [0.6889, 0.1375]}
      method=coral, backbone=resnet34: {seed: [0.6415, 0.1065]}
      method=coral, backbone=resnet50: {seed: [0.5852, 0.1292]}
      method=coral, backbone=dbn: {seed: [0.7244, 0.0818]}
