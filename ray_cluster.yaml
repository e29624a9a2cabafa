# A CPU head and spot GPU workers on AWS. Run `ray up ray_cluster.yaml` from this folder. See docs/cluster.md.

provider:
  # ---- Yours to fill in, after deploying infra/aws.yaml once ----
  region: us-west-2
  artifacts:  # s3://YOUR-BUCKET, the stack's output
  # ---------------------------------------------------------------
  type: aws
  cache_stopped_nodes: false  # `ray down` ends nodes, and does not just stop them

cluster_name: zerodiff
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: zerodiff-head}
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    resources: {CPU: 4, GPU: 1}  # must match the instance type: a sweep plans with them before a worker exists
    node_config:
      InstanceType: g6.xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: zerodiff-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

# Nodes get the locked libraries. The program itself travels with each sweep.
file_mounts:
  ~/.zerodiff/constraints.txt: constraints.txt
  ~/.zerodiff/pyproject.toml: pyproject.toml
  ~/.zerodiff/node.sh: infra/node.sh
setup_commands:
  # Ubuntu 24.04 has an older Python of its own.
  - for try in 1 2 3 4 5 6; do sudo add-apt-repository -y ppa:deadsnakes/ppa && sudo apt-get install -y -qq python3.14-venv && break; sleep 20; done
  - ~/.zerodiff/node.sh install
head_setup_commands: []
head_start_ray_commands:
  - ~/.zerodiff/node.sh ray stop
  # With no CPUs to offer, the head runs only the driver.
  - ~/.zerodiff/node.sh ray start --head --port=6379 --num-cpus=0 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ~/.zerodiff/node.sh ray stop
  - ~/.zerodiff/node.sh ray start --address=$RAY_HEAD_IP:6379
