# A lab's own Linux machines, over SSH. Run `ray up infra/lab_cluster.yaml` from the top folder. See docs/cluster.md.

# ---- Yours to fill in ----
auth:
  ssh_user: zerodiff  # `ray up` stops any other Ray of this user on these machines
  ssh_private_key: ~/.ssh/zerodiff  # the head gets a copy, so make a key for this alone
provider:
  type: local
  # head_ip: 192.168.1.10
  # worker_ips: [192.168.1.11, 192.168.1.12]
# --------------------------

cluster_name: zerodiff-lab
auth_mode: token

file_mounts:
  ~/.zerodiff/constraints.txt: constraints.txt
  ~/.zerodiff/pyproject.toml: pyproject.toml
  ~/.zerodiff/node.sh: infra/node.sh
  ~/.zerodiff/client.env: infra/state/client.env  # written by infra/services.py
setup_commands: [~/.zerodiff/node.sh install]
head_start_ray_commands:
  - ~/.zerodiff/node.sh ray stop
  # With the default autoscaler, `ray up` succeeds on fixed machines and no worker ever starts.
  # The head runs only the driver.
  - >-
    RAY_enable_autoscaler_v2=0 ~/.zerodiff/node.sh ray start --head --port=6379 --num-cpus=0 --num-gpus=0
    --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address="$(grep -oP '"head_ip": "\K[^"]+' ~/ray_bootstrap_config.yaml)"
worker_start_ray_commands:
  - ~/.zerodiff/node.sh ray stop
  - ~/.zerodiff/node.sh ray start --address=$RAY_HEAD_IP:6379
