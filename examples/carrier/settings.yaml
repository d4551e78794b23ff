# A first deployment. It needs no secret and does not reboot. Change GREETING and deploy again: only "greet" runs.
steps:
  - name: folder
    run: mkdir -p /etc/hello
  - name: greet
    env: {GREETING: Hello from Afterboot}
    run: echo "$GREETING" | tee /etc/hello/greeting
    verify: grep -qxF "$GREETING" /etc/hello/greeting
