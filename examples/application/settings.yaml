steps:
  - name: folder
    run: mkdir -p /etc/hello
  - name: greeting
    run: echo "$GREETING" >/etc/hello/greeting
    env:
      GREETING: Hello from Afterboot
