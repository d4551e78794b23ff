# A first deployment to Windows. It needs no secret and does not reboot. Change GREETING and deploy again: only "greet" runs.
steps:
  - name: folder
    run: New-Item -ItemType Directory -Force $env:ProgramData\Hello
  - name: greet
    env: {GREETING: Hello from Afterboot}
    run: Set-Content $env:ProgramData\Hello\greeting.txt $env:GREETING
