# Put your secret here, in a copy that stays out of version control. `upload.sh --protected-out` keeps it out of storage.
# cloud-init can carry no secret, so there say {keyVault: "https://VAULT.vault.azure.net/secrets/enrol-token"}.
secrets:
  ENROL_TOKEN: replace-me
