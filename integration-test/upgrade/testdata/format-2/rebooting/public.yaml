stepsFrom: https://acct.blob.core.windows.net/hooks/list.yaml
