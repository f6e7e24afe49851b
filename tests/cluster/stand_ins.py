"""Scenes with cluster/gpu.yaml, for sealed namespaces only: python -m tests.cluster.stand_ins SCENE"""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.cluster.test_aws import config_of
from tests.faults.support import started, wait_for
from tests.support import toy_space


def aws():
    """What `ray up`, the autoscaler and `ray down` ask of AWS, against moto."""
    os.environ.update(
        AWS_ENDPOINT_URL="http://127.0.0.1:5000",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_EC2_METADATA_DISABLED="true",
        MOTO_IAM_LOAD_MANAGED_POLICIES="true",
    )
    import boto3
    from moto.server import ThreadedMotoServer
    from ray.autoscaler._private.commands import _bootstrap_config
    from ray.autoscaler._private.providers import _get_node_provider

    ThreadedMotoServer("127.0.0.1", 5000, verbose=False).start()
    config = config_of("gpu")
    os.environ["AWS_DEFAULT_REGION"] = config["provider"]["region"]
    ec2 = boto3.resource("ec2")
    for kind in config["available_node_types"].values():
        kind["node_config"]["ImageId"] = next(iter(ec2.images.filter(Owners=["amazon"]))).id
    config = _bootstrap_config(config, no_config_cache=True)
    kinds = config["available_node_types"]
    assert {"CPU": 4, "GPU": 1}.items() <= kinds["gpu"]["resources"].items()
    assert kinds["driver"]["resources"]["CPU"] == 0

    provider = _get_node_provider(config["provider"], config["cluster_name"])
    for name in "driver", "gpu", "gpu":  # one by one: moto launches only the least that is asked for
        provider.create_node(kinds[name]["node_config"], {"ray-node-name": name}, 1)
    launched = sorted((each.instance_type, each.instance_lifecycle or "on-demand") for each in ec2.instances.all())
    assert launched == [("g6.xlarge", "spot")] * 2 + [("m6i.xlarge", "on-demand")], launched
    group = ec2.SecurityGroup(kinds["driver"]["node_config"]["SecurityGroupIds"][0])
    assert [rule.get("FromPort") for rule in group.ip_permissions if rule["IpRanges"]] == [22]
    provider.terminate_nodes(provider.non_terminated_nodes({}))
    assert [each.state["Name"] for each in ec2.instances.all()] == ["terminated"] * 3


def autoscaler():
    """Ray's real autoscaler, from no workers, with processes for machines. Their GPUs exist only in name."""
    import ray
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
    from ray.autoscaler._private.util import prepare_config

    config = prepare_config(config_of("gpu")) | {"file_mounts": {}, "max_workers": 2}
    pretender = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    config["provider"] = {"type": "external", "module": pretender, "use_node_id_as_ip": True, "launch_multiple": True}
    config["provider"] |= {"disable_node_updaters": True, "head_node_id": FAKE_HEAD_NODE_ID}
    config["available_node_types"]["gpu"] |= {"resources": {"CPU": 4, "GPU": 1}, "max_workers": 2}
    config["available_node_types"]["ray.head.default"] = config["available_node_types"].pop("driver")
    config["head_node_type"] = "ray.head.default"  # the only name that this provider knows
    (Path.home() / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    space = toy_space(Path.home(), seeds=list(range(16)))

    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64)
    os.environ.update(RAY_TMPDIR="/dev/shm", RAY_FAKE_CLUSTER="1", RAY_enable_autoscaler_v2="1")
    subprocess.run("mount -t tmpfs memory /dev/shm", shell=True, check=True)
    head = {"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID}
    subprocess.run(["bash", "cluster/node.sh", "head", "--num-cpus=0"], env=os.environ | head, check=True)
    ray.init("auto")
    assert "GPU" not in ray.cluster_resources()
    with started("run", space, "--out", Path.home() / "out", "--address", "auto"):
        wait_for(lambda: ray.cluster_resources().get("GPU") == 2, seconds=300, pause=1)
    resolved = yaml.safe_load((Path.home() / "out" / "sweep.yaml").read_text())
    assert resolved["compute_dtype"] == "bfloat16"


if __name__ == "__main__":
    {"aws": aws, "autoscaler": autoscaler}[sys.argv[1]]()
