# Only sets the condition AfterbootReady. ../readiness-rule.yaml turns that into a taint.
kubernetes: {hold: condition}
steps:
- name: audit
  run: apt-get update && DEBIAN_FRONTEND=noninteractive apt-get --yes install auditd
  verify: systemctl is-active --quiet auditd
