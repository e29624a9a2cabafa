# The worker image, which also serves MLflow in compose.yaml. From the top folder:
#   docker build --file infra/Dockerfile --tag zerodiff .
FROM python:3.14-slim
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client rsync && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home zerodiff
USER zerodiff
WORKDIR /home/zerodiff
COPY --chown=zerodiff constraints.txt pyproject.toml infra/node.sh .zerodiff/
RUN PIP_NO_CACHE_DIR=1 .zerodiff/node.sh install
ENTRYPOINT ["/home/zerodiff/.zerodiff/node.sh"]
# Give it RAY_HEAD_IP, RAY_AUTH_TOKEN, and the variables of client.env.
CMD ["sh", "-c", "ray start --address=$RAY_HEAD_IP:6379 --block"]
