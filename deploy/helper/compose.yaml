# For the organisation that runs the helper. See docs/reference/servers.md.
name: hushrec-helper

services:
  helper:
    build: ../..
    command: [serve, helper, helper]
    user: ${OWNER:?set OWNER to the uid and gid that own ./data and ./secrets}
    environment:
      HUSHREC_HOST: 0.0.0.0
      HUSHREC_PORT: "8470"
      HUSHREC_TLS_CERT: /run/secrets/tls.crt
      HUSHREC_TLS_KEY: /run/secrets/tls.key
    secrets: [tls.crt, tls.key]
    ports: ["443:8470"]
    volumes:
      - ./data:/data
      - state:/state # Outlives a restart, and belongs in no backup.
    healthcheck:
      # The certificate names the public address, so this call to itself cannot verify it.
      test:
        - CMD
        - python
        - -c
        - >-
          import httpx, os;
          url = f"https://127.0.0.1:{os.environ['HUSHREC_PORT']}/health";
          httpx.get(url, verify=False, trust_env=False).raise_for_status()
    restart: unless-stopped
    stop_grace_period: 60s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      core: 0 # A dump would hold keys and reports.

secrets:
  tls.crt: { file: ./secrets/tls.crt }
  tls.key: { file: ./secrets/tls.key }

volumes:
  state:
