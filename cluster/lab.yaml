# Your own Linux machines, over SSH. From the checkout's root: ray up cluster/lab.yaml
# Fill in the addresses, the user and the key. docs/cluster.md has the whole way.
provider:
  type: local
  head_ip: FILL-IN
  worker_ips: [FILL-IN, FILL-IN-TOO]
auth:
  ssh_user: FILL-IN
  ssh_private_key: ~/.ssh/cate-sweep  # one for this alone: Ray copies it to the head

cluster_name: cate-sweep-lab
auth_mode: token

file_mounts: {
  ~/.cate-sweep/source/README.md: README.md, ~/.cate-sweep/source/pyproject.toml: pyproject.toml,
  ~/.cate-sweep/source/cate_sweep: cate_sweep, ~/.cate-sweep/source/constraints.txt: constraints.txt,
  ~/.cate-sweep/source/cluster: cluster, ~/.cate-sweep/source/search_spaces: search_spaces,
}
rsync_exclude: [__pycache__]
setup_commands: [bash ~/.cate-sweep/source/cluster/node.sh install]
head_start_ray_commands:
  # Ray's newer autoscaler never starts such workers. Remove --num-cpus=0 to train on the head as well.
  - RAY_enable_autoscaler_v2=0 bash ~/.cate-sweep/source/cluster/node.sh head --num-cpus=0
worker_start_ray_commands: [bash ~/.cate-sweep/source/cluster/node.sh worker]
