# A method from your own file, beside the linear baseline.
name: own-method
method: my_method.py:MyMethod
tasks:
  - {source: seed, target: seed-iv}
studies:
  dropped: {drop_channels: [0, 0.1, 0.3]}
  baseline: {method: [my_method.py:MyMethod, linear]}
