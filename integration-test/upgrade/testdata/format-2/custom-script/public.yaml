fileUris: ["https://acct.blob.core.windows.net/hooks/job.sh"]
