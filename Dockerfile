# One image for every role. See docs/reference/servers.md.
FROM python:3.11-slim

WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --only-binary :all: '.[server]'

# A volume at /state starts with this mode, so that any user can keep a private folder in it.
RUN install -d -m 1777 /state && install -d -o 10001 /data
ENV HUSHREC_STATE=/state HOME=/tmp
USER 10001
WORKDIR /data
ENTRYPOINT ["hushrec"]
