# A CPU head and spot GPU workers on AWS, added while packs wait. From the checkout's root: ray up cluster/gpu.yaml
# Fill in the region and the ImageId. docs/cluster.md has the whole way, and what it costs to forget `ray down`.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # `ray down` terminates machines; otherwise it would only stop the head
available_node_types:
  gpu:
    node_config:
      ImageId: &image ami-FILL-IN  # the region's Deep Learning Base GPU AMI (Ubuntu 24.04)
      InstanceType: g6.xlarge  # one L4. Any type with at least 4 CPUs a GPU will do
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeType: gp3, VolumeSize: 200, DeleteOnTermination: true}}
    resources: {}  # Ray looks them up
    min_workers: 0
    max_workers: &most 4
  driver:
    node_config: {ImageId: *image, InstanceType: m6i.xlarge, BlockDeviceMappings: *disk}
    resources: {CPU: 0}  # it holds the data and the results, and trains nothing
head_node_type: driver
max_workers: *most
upscaling_speed: 100  # all that are needed at once
idle_timeout_minutes: 5

cluster_name: cate-sweep
auth: {ssh_user: ubuntu}
auth_mode: token

# Named one by one, so that data and results stay off the workers.
file_mounts:
  ~/.cate-sweep/source/cate_sweep: cate_sweep
  ~/.cate-sweep/source/cluster: cluster
  ~/.cate-sweep/source/search_spaces: search_spaces
  ~/.cate-sweep/source/pyproject.toml: pyproject.toml
  ~/.cate-sweep/source/constraints.txt: constraints.txt
  ~/.cate-sweep/source/README.md: README.md
rsync_exclude: [__pycache__]
setup_commands: [bash ~/.cate-sweep/source/cluster/node.sh install boto3]
head_setup_commands: []
head_start_ray_commands: [bash ~/.cate-sweep/source/cluster/node.sh head]
worker_start_ray_commands: [bash ~/.cate-sweep/source/cluster/node.sh worker]
